-- On a node that may evict, the ledger has a copy of each lock's key: "DEADLINE VALUE". Every script that touches locks
-- there starts with this part, which puts back the keys that were evicted.
-- It takes two more KEYS, the ledger and the witness, and two more ARGV, which say from where to where KEYS has locks.
--#include ledger
--#include value
--#include witness

local witness = table.remove(KEYS)
local ledger = table.remove(KEYS)
local last = tonumber(table.remove(ARGV))
local first = tonumber(table.remove(ARGV))

local lock_keys, copy_fields = {unpack(KEYS, first, last)}, {unpack(KEYS, first, last)}
for i = 1, #lock_keys do
    copy_fields[i] = COPY_MARK .. lock_keys[i]
end

-- For a key that differs from its copy.
---@param key string
---@param found string|boolean its value
---@param copy string
local function put_back(key, found, copy)
    local now_ms = read_clock()
    local deadline_ms, value = copy:match('^(%d+) (.*)$')
    local is_live = deadline_ms and tonumber(deadline_ms) >= now_ms
    if not is_live or (found and shows_witness(ledger, witness, redis.call('HMGET', ledger, 'witness')[1], now_ms)) then
        -- Release 1.2 changes a key without its copy.
        redis.pcall('HDEL', ledger, COPY_MARK .. key)
    elseif not found then
        allow_writes(ledger)
        redis.call('SET', key, value, 'NX', 'PXAT', deadline_ms)
    elseif is_ours(found) then
        -- A client that had yet to learn of the copies has taken an evicted key for free. Its vote did not count.
        allow_writes(ledger)
        redis.call('SET', key, value, 'PXAT', deadline_ms)
    end
end

-- The record decides, since the sender may know only an earlier one.
local copies = redis.call('HMGET', ledger, 'birth', unpack(copy_fields))
local keeps_copies = copies_flag(table.remove(copies, 1)) == '1'

---@return table? the keys' values, if each is that of its copy
local function put_all_back()
    local values, alike = nil, 0
    for i = 1, #copies do
        local copy = copies[i]
        if copy then
            values = values or redis.call('MGET', unpack(lock_keys))
            -- Deadlines have 13 digits. One of another length only takes the slower way.
            if copy:sub(15) == values[i] then
                alike = alike + 1
            else
                put_back(lock_keys[i], values[i], copy)
            end
        end
    end
    return alike == #copies and values or nil
end

local values_at_start = keeps_copies and put_all_back()

-- How a copy starts. Call this after the key has been written, so that no copy ends before its key.
local deadlines = {}
---@param ttl string|integer
---@return string
local function deadline_for(ttl)
    deadlines[ttl] = deadlines[ttl] or ('%.0f '):format(read_clock() + ttl)
    return deadlines[ttl]
end
