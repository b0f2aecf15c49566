-- Takes each slot that is free or offered, for a waiter whom its semaphore's queue has let go.
-- ARGV: marks, {key, value, ttl, slot, fence}...  Answers as take.lua does.
--#include each
--#include mark
--#include refusal

return each(2, 5, function(key, value, ttl, slot, fence)
    -- Nodes can pair slots with waiters in different ways, so the offer here may be another's.
    if offered(redis.call('MGET', key)[1]) then
        redis.call('DEL', key)
    end
    return redis.call('SET', key, value, 'NX', 'PX', ttl) and raise_mark(slot, fence) or refusal(key, nil, true)
end)
