-- Looks at each key and changes nothing.
-- Items: key.  Answers the parts of enum seen.
--#include each
--#include holder

-- A list inspects many keys, and few have a queue. Those follow the keys, unless the ACL denies them.
local has_queues = #KEYS > count and redis.pcall('EXISTS', unpack(KEYS, count + 1, 2 * count)) ~= 0
local values, at = redis.pcall('MGET', unpack(KEYS, 1, count)), 0

---@param key string
---@return integer
local function waiters_for(key)
    return math.max((tonumber(redis.pcall('ZCARD', key .. QUEUE_SUFFIX)) or 0) - 1, 0)
end

return each(0, function(key)
    at = at + 1
    local value, left_ms = values[at], redis.call('PTTL', key)
    if values.err then
        value = redis.call('MGET', key)[1]
    end
    local waiters = has_queues and waiters_for(key) or 0
    if left_ms < 0 or not value then
        local state = left_ms == -2 and REDLOCK_KEY_FREE or value and REDLOCK_KEY_NO_EXPIRY or REDLOCK_KEY_NOT_A_LOCK
        local verdict = left_ms == -2 and REDLOCK_VERDICT_FREE or REDLOCK_VERDICT_BLOCKED
        return {state, 0, waiters, value and digest(value) or 0, verdict, 0, 0, 0, 0, '', '', ''}
    end
    local found = holder(key, value, left_ms)
    local is_offered = found.verdict == REDLOCK_VERDICT_OFFERED
    return {is_offered and REDLOCK_KEY_OFFERED or REDLOCK_KEY_HELD, number(left_ms), waiters + (is_offered and 1 or 0),
            found.digest, found.verdict, found.since, found.slots, found.names, found.readers, found.token,
            found.owner:sub(1, REDLOCK_OWNER_MAX), found.fence}
end)
