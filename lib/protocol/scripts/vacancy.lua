-- Gives out a ticket for a semaphore that has waiters, and otherwise looks at so many of its slots.
-- ARGV: {pool, count, "1" to look whoever waits}...  Answers "TICKET SIGNS", with 0 for no ticket.
--#include each
--#include signs

return each(1, 3, function(pool, count, ignores_queue)
    local queue = pool .. QUEUE_SUFFIX
    local highest = ignores_queue == '0' and redis.call('ZRANGE', queue, '-1', '-1', 'WITHSCORES')[2]
    if not highest then
        return '0 ' .. signs(pool, count)
    end
    local ticket = ('%.0f'):format(highest + 1)
    redis.call('ZADD', queue, ticket, '~')
    return ticket .. ' '
end)
