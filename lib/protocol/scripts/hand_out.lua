-- Offers each slot that is free to the first waiter of its semaphore.
-- ARGV: {key, pool, waiter}...  Answers the message, if that goes to the client of this waiter, and else nil.
--#include each
--#include offer

return each(1, 3, function(key, pool, waiter)
    local queue = pool .. QUEUE_SUFFIX
    local chosen = redis.call('EXISTS', key) == 0 and offer(key, queue)
    if chosen and client_of(chosen) == client_of(waiter) then
        return message_for(key:match('%d+$'), chosen, queue)
    end
    return false
end)
