-- Takes a waiter out of its semaphore's queue, if it is in it, and tells the first one of any free slots:
-- "POOL SIGNS". One that has ceased to listen is dropped.
-- ARGV: {pool, count, waiter}...  Answers 1.
--#include each
--#include signs

return each(1, 3, function(pool, count, waiter)
    local queue, name, free = pool .. QUEUE_SUFFIX, waiter:sub(1, -2), nil
    redis.call('ZREM', queue, name .. '+', name .. '-')
    for _ = 0, 64 do
        local first = redis.call('ZRANGE', queue, '0', '0')[1]
        if first == '~' then
            redis.call('DEL', queue, pool .. TRIAL_SUFFIX)
        end
        free = first and first ~= '~' and (free or signs(pool, count)) or ''
        if free == '' or redis.pcall('PUBLISH', CHANNEL_PREFIX .. first:sub(1, CLIENT_ID_LENGTH), pool .. ' ' .. free) ~= 0
            or first:sub(-1) ~= '+' then
            break
        end
        redis.call('ZREM', queue, first)
    end
    return 1
end)
