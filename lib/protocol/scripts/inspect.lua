-- Looks at a key and changes nothing.
-- ARGV: key.  Answers {redlock_key_state, time left in ms, waiters, a digest of the value}.
--#include each
--#include offered

local FREE, HELD, OFFERED, NO_EXPIRY, NOT_A_LOCK = 0, 1, 2, 3, 4

return each(1, 1, function(key)
    local value, left_ms = redis.call('MGET', key)[1], redis.call('PTTL', key)
    local state = left_ms == -2 and FREE
        or not value and NOT_A_LOCK
        or left_ms == -1 and NO_EXPIRY
        or offered(value) and OFFERED
        or HELD
    local members = tonumber(redis.pcall('ZCARD', key .. ':redlock:queue')) or 0
    local waiters = math.max(members - 1, 0) + (state == OFFERED and 1 or 0)
    local digest = value and tonumber(redis.sha1hex(value):sub(1, 7), 16) + 1 or 0
    return {state, math.max(left_ms, 0), waiters, digest}
end)[1]
