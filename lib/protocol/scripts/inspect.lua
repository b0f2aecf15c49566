-- Looks at each key and changes nothing.
-- ARGV: {key}...  Answers {redlock_key_state, time left in ms, waiters, a digest of the value}.
--#include each
--#include digest
--#include offered

return each(1, 1, function(key)
    local value, left_ms = redis.call('MGET', key)[1], redis.call('PTTL', key)
    local state = left_ms == -2 and REDLOCK_KEY_FREE
        or not value and REDLOCK_KEY_NOT_A_LOCK
        or left_ms == -1 and REDLOCK_KEY_NO_EXPIRY
        or offered(value) and REDLOCK_KEY_OFFERED
        or REDLOCK_KEY_HELD
    local members = tonumber(redis.pcall('ZCARD', key .. QUEUE_SUFFIX)) or 0
    local waiters = math.max(members - 1, 0) + (state == REDLOCK_KEY_OFFERED and 1 or 0)
    return {state, math.max(left_ms, 0), waiters, value and digest(value) or 0}
end)
