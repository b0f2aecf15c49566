-- What every script needs that keeps the ledger.

---@return integer the node's Unix time in milliseconds
---@return integer and in microseconds
local function read_clock()
    local time = redis.call('TIME')
    local now_us = time[1] * 1000000 + time[2]
    return math.floor(now_us / 1000), now_us
end

---@param record string|boolean
---@return string? '1' if it says that the node keeps copies, and '0' if not; nothing unless it is settled
local function copies_flag(record)
    return (record or ''):match('^%d+ %d+ %d+ %d+ (%d)')
end

-- A node that is full refuses to add anything as a script's first write, so this deletes a field that never exists.
---@param ledger string
local function allow_writes(ledger)
    redis.pcall('HDEL', ledger, '')
end

-- Has every client read the notes again after its next ping.
---@param ledger string
local function spread_news(ledger)
    local news = tonumber(redis.call('HMGET', ledger, 'news')[1]) or 0
    redis.pcall('HSET', ledger, 'news', ('%d'):format((news + 1) % 2 ^ 30))
end
