-- Looks at each key and changes nothing.
-- ARGV: {key}...  Answers the parts of enum seen.
--#include each
--#include holder

---@param key string
---@return integer
local function waiters_for(key)
    return math.max((tonumber(redis.pcall('ZCARD', key .. QUEUE_SUFFIX)) or 0) - 1, 0)
end

-- A list inspects many keys, and few have a queue.
local queues = {}
for i, key in ipairs(ARGV) do
    queues[i] = key .. QUEUE_SUFFIX
end
local values, has_queues, at = redis.pcall('MGET', unpack(ARGV)), redis.pcall('EXISTS', unpack(queues)) ~= 0, 0

return each(1, 1, function(key)
    at = at + 1
    local value, left_ms = values[at], redis.call('PTTL', key)
    if values.err then
        value = redis.call('MGET', key)[1]
    end
    local waiters = has_queues and waiters_for(key) or 0
    if left_ms < 0 or not value then
        local state = left_ms == -2 and REDLOCK_KEY_FREE or value and REDLOCK_KEY_NO_EXPIRY or REDLOCK_KEY_NOT_A_LOCK
        local verdict = left_ms == -2 and REDLOCK_VERDICT_FREE or REDLOCK_VERDICT_BLOCKED
        return {state, 0, waiters, value and digest(value) or 0, verdict, 0, 0, 0, 0, '', ''}
    end
    local found = holder(key, value, left_ms)
    local is_offered = found.verdict == REDLOCK_VERDICT_OFFERED
    if found.slots > 0 then
        waiters = waiters + waiters_for(key:gsub('%d+$', '') .. found.slots .. POOL_SUFFIX)
    end
    return {is_offered and REDLOCK_KEY_OFFERED or REDLOCK_KEY_HELD, number(left_ms), waiters + (is_offered and 1 or 0),
            found.digest, found.verdict, found.since, found.slots, found.names, found.readers, found.token,
            found.owner:sub(1, REDLOCK_OWNER_MAX)}
end)
