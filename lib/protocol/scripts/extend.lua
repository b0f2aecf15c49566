-- Makes each key that still holds its token last for at least the TTL.
-- ARGV: {key, token, ttl}...  Answers 1 if it does and 0 if not.
--#include each

return each(1, 3, function(key, token, ttl)
    -- Unlike GET, MGET takes a key of another type for a missing one.
    if redis.call('MGET', key)[1] ~= token then
        return 0
    end
    if redis.call('PTTL', key) < tonumber(ttl) then
        redis.call('PEXPIRE', key, ttl)
    end
    return 1
end)
