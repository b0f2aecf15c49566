-- Takes each waiter out of a queue, and passes on its offer.
-- ARGV: {key, what the queue is for: the key or its pool, waiter}...  Answers 1.
--#include each
--#include leave
--#include offer
--#include offered

return each(1, 3, function(key, line, waiter)
    local queue = line .. QUEUE_SUFFIX
    leave(queue, waiter)
    local value = redis.call('GET', key)
    local _, them = offered(value)
    if (them and waiter_id(them) == waiter_id(waiter)) or (not value and key == line) then
        redis.call('DEL', key)
        offer(key, queue)
    elseif not them and key == line and redis.call('ZRANGE', queue, '0', '0')[1] == LAST_TICKET then
        redis.call('DEL', queue)
    end
    return 1
end)
