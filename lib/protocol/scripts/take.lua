-- Takes each free key for a lock with a label, and raises its fence mark.
-- Items: key, value, ttl, slot, fence.  Answers the old fence mark, or else a refusal.
--#include each
--#include mark
--#include refusal

return each(4, function(key, value, ttl, slot, fence)
    return redis.call('SET', key, value, 'NX', 'PX', ttl) and raise_mark(slot, fence) or refusal(key, nil, true)
end)
