-- Reads who waits.
-- Items: a queue.  Answers how many do.
--#include each

return each(0, function(queue)
    return math.max((tonumber(redis.pcall('ZCARD', queue)) or 0) - 1, 0)
end)
