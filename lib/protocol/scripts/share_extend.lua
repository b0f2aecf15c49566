-- Makes each reader that is still in last for at least the TTL.
-- ARGV: {key, reader, ttl}...  Answers 1 if it is, EXTENSION_SEALED if it has been broken, and else 0.
--#include each
--#include label
--#include readers

return each(1, 3, function(key, reader, ttl)
    local set, now = key .. STATE_SUFFIX, present(key)
    if not now then
        local verdict, inner = unwrap(redis.call('MGET', key)[1] or '')
        local is_sealed = verdict == REDLOCK_VERDICT_BROKEN and inner == SHARED_VALUE
        return is_sealed and redis.call('ZREM', set, reader) == 1 and EXTENSION_SEALED or 0
    elseif stay(key, reader, now, ttl) then
        redis.call('ZREM', set, reader)
        return 0
    end
    fit(key, now)
    return 1
end)
