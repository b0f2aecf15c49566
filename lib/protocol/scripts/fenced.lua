-- Takes each free key and raises its fence mark.
-- ARGV: marks, {key, token, ttl, slot, fence}...  Answers the old mark, or 0 if it is taken.
--#include each
--#include mark

return each(2, 5, function(key, token, ttl, slot, fence)
    return redis.call('SET', key, token, 'NX', 'PX', ttl) and raise_mark(slot, fence) or 0
end)
