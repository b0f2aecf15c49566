-- Says who has each key, after a vote that may have been split.
-- Items: key.  Answers {a digest of the value, or 0 if it is free or offered, its time left in ms if
-- it is one holder's, the highest ticket}.
--#include each
--#include digest
--#include offered

return each(0, function(key)
    local value = redis.call('MGET', key)[1]
    local is_taken = value and not offered(value) or not value and redis.pcall('EXISTS', key) == 1
    local last = redis.pcall('ZRANGE', key .. QUEUE_SUFFIX, '-1', '-1', 'WITHSCORES')
    local left_ms = is_taken and not (value or ''):find('^redlock:') and tonumber(redis.pcall('PTTL', key)) or 0
    return {is_taken and digest(value or '') or 0, left_ms, last[2] or '0'}
end)
