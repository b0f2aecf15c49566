-- Puts each waiter in its semaphore's queue, and shows the slots to one that is first.
-- ARGV: {pool, count, "1" to try the first waiter, waiter, ticket}...
-- Answers "0 SIGNS", which FAR_SIGN may lead.
--#include each
--#include far
--#include join
--#include signs
--#include trial

return each(1, 5, function(pool, count, tries, waiter, ticket)
    local queue = pool .. QUEUE_SUFFIX
    join(queue, waiter, ticket, ticket)
    if redis.call('ZRANGE', queue, '0', '0')[1] == waiter then
        return '0 ' .. signs(pool, count)
    elseif tries == '1' then
        try_the_first(pool, queue, waiter)
    end
    return far_sign(queue, waiter) .. '0 '
end)
