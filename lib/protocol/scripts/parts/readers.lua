-- A shared key's readers are a sorted set, scored by when they expire. The key expires with the highest
-- score, so that score less the key's time left is the present, and no clock need be read.

-- The present on that scale, or nothing if the key is not shared. Readers that have expired go.
---@param key string
---@return number?
local function present(key)
    local set = key .. STATE_SUFFIX
    local last = redis.call('MGET', key)[1] == SHARED_VALUE and redis.call('ZRANGE', set, '-1', '-1', 'WITHSCORES')[2]
    if not last then
        return nil
    end
    local now = last - redis.call('PTTL', key)
    for _, reader in ipairs(redis.call('ZRANGE', set, '-inf', ('(%.0f'):format(now), 'BYSCORE')) do
        redis.call('ZREM', set, reader)
    end
    return now
end

-- Makes the key and the set expire with the last reader. Returns whether there is one.
---@param key string
---@param now number
---@return boolean
local function fit(key, now)
    local set = key .. STATE_SUFFIX
    local last = redis.call('ZRANGE', set, '-1', '-1', 'WITHSCORES')[2]
    if last then
        local left_ms = ('%.0f'):format(math.max(last - now, 1))
        redis.call('PEXPIRE', key, left_ms)
        redis.call('PEXPIRE', set, left_ms)
    end
    return last ~= nil
end

-- Lets a reader stay for at least the TTL. Returns whether it is new.
---@param key string
---@param reader string
---@param now number
---@param ttl string
---@return boolean
local function stay(key, reader, now, ttl)
    -- This changes nothing. But a score must never rise where the expiry cannot follow, which would move
    -- the present. And a full node refuses ZADD as a script's first write.
    fit(key, now)
    return redis.call('ZADD', key .. STATE_SUFFIX, 'GT', ('%.0f'):format(now + ttl), reader) == 1
end
