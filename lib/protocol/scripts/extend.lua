-- Makes each key that still holds its token last for at least the TTL.
-- ARGV: {key, token, ttl}...  Answers 1 if it does, EXTENSION_SEALED if it has been broken, and else 0.
--#include each
--#include place

return each(1, 3, function(key, token, ttl)
    -- Unlike GET, MGET takes a key of another type for a missing one.
    local value = redis.call('MGET', key)[1]
    local at = value == token and 1 or place(value, token)
    if at and at > 1 then
        return EXTENSION_SEALED
    elseif not at then
        return 0
    end
    if redis.call('PTTL', key) < tonumber(ttl) then
        redis.call('PEXPIRE', key, ttl)
    end
    return 1
end)
