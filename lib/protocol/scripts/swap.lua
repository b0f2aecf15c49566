-- Hands each lock on: puts a new value in place of the old token's, and makes it last for at least the TTL.
-- ARGV: {key, value, ttl, old token}...  Answers 1 if it did, EXTENSION_SEALED if the lock has been broken,
-- and else 0.
--#include each
--#include place

return each(1, 4, function(key, value, ttl, old_token)
    local at = place(redis.call('MGET', key)[1], old_token)
    if at ~= 1 then
        return at and EXTENSION_SEALED or 0
    end
    redis.call('SET', key, value, 'PX', ('%.0f'):format(math.max(redis.call('PTTL', key), tonumber(ttl))))
    return 1
end)
