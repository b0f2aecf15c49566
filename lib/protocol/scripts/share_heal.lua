-- Puts a reader that holds its lock back, where the key is free, offered or shared.
-- Where a writer has the key, the reader goes to the head of the queue, to be offered it next.
-- Items: key, reader, ttl, waiter.  Answers 1 if it is in.
--#include each
--#include enter
--#include join
--#include offered

local answers = each(3, function(key, reader, ttl, waiter)
    local queue = key .. QUEUE_SUFFIX
    if offered(redis.call('MGET', key)[1]) then
        redis.call('DEL', key)
    end
    leave(queue, waiter)
    if enter(key, reader, ttl) then
        return 1
    end
    join(queue, waiter, '0', '0', false)
    return 0
end)
fit_all()
return answers
