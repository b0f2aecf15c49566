-- Puts a held lock's key back where it is free or merely offered, and its fence mark anywhere.
-- ARGV: marks, {key, token, ttl, slot, fence}...  Answers 1 if it set the key and 0 if not.
--#include each
--#include mark
--#include offered

return each(2, 5, function(key, token, ttl, slot, fence)
    raise_mark(slot, fence)
    if offered(redis.call('MGET', key)[1]) then
        redis.call('DEL', key)
    end
    return redis.call('SET', key, token, 'NX', 'PX', ttl) and 1 or 0
end)
