-- Takes each waiter out of its key's queue, and passes on its offer.
-- ARGV: {key, waiter}...  Answers 1.
--#include each
--#include offer
--#include offered

return each(1, 2, function(key, waiter)
    local queue, name = key .. QUEUE_SUFFIX, waiter:sub(1, -2)
    redis.call('ZREM', queue, name .. '+', name .. '-')
    local value = redis.call('GET', key)
    local _, them = offered(value)
    if not value or (them and them:sub(1, -2) == name) then
        redis.call('DEL', key)
        offer(key)
    elseif not them and redis.call('ZRANGE', queue, '0', '0')[1] == '~' then
        redis.call('DEL', queue)
    end
    return 1
end)
