-- Puts a held lock's key back where it is free or merely offered, and its fence mark anywhere.
-- Where the key is taken, the holder goes to the head of the queue, to be offered it next.
-- Items: key, value, ttl, bucket, fence, waiter.  Answers 1 if the key holds the token.
--#include each
--#include join
--#include mark
--#include offered
--#include place

return each(5, function(key, ours, ttl, bucket, fence, waiter)
    local queue, value = key .. QUEUE_SUFFIX, redis.call('MGET', key)[1]
    raise_mark(bucket, fence)
    if offered(value) then
        redis.call('DEL', key)
    end
    local is_ours = place(value, ours:sub(1, TOKEN_LENGTH)) == 1
    -- A snapshot brings a key back with the expiry that it had then.
    if is_ours and redis.call('PTTL', key) < tonumber(ttl) then
        redis.call('PEXPIRE', key, ttl)
    end
    if is_ours or redis.call('SET', key, ours, 'NX', 'PX', ttl) then
        pcall(leave, queue, waiter)
        return 1
    end
    pcall(join, queue, waiter, '0', '0', true)
    return 0
end)
