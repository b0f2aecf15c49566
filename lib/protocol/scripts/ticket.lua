-- Reads the highest ticket of each key's queue.
-- ARGV: {key}...  Answers the ticket, or "0" where nobody waits.
--#include each

return each(1, 1, function(key)
    return redis.call('ZRANGE', key .. QUEUE_SUFFIX, '-1', '-1', 'WITHSCORES')[2] or '0'
end)
