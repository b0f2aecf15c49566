--#include readers

-- Adds a reader to a key that is free or shared. Returns whether it did, and whether it is the first.
---@param key string
---@param reader string
---@param ttl string
---@return boolean, boolean
local function enter(key, reader, ttl)
    local set, now = key .. STATE_SUFFIX, present(key)
    if now then
        stay(key, reader, now, ttl)
        return fit(key, now), false
    elseif redis.call('PTTL', key) ~= -2 then
        return false, false
    end
    -- A writer's SET does not clear the readers that came before it.
    redis.call('DEL', set)
    -- Whatever an ACL denies must fail before anything is written that a release could not remove.
    redis.call('PEXPIRE', set, ttl)
    redis.call('ZRANGE', set, '0', '0')
    redis.call('ZREM', set, reader)
    stay(key, reader, 0, ttl)
    redis.call('PEXPIRE', set, ttl)
    redis.call('SET', key, SHARED_VALUE, 'PX', ttl)
    return fit(key, 0), true
end
