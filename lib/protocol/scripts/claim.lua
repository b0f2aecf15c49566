-- Puts each waiter in its key's queue, and takes the key if it is that waiter's turn.
-- ARGV: marks, {key, value, ttl, slot, fence, waiter, ticket, last ticket}...
-- Answers the old fence mark, or else a refusal, which FAR_SIGN may lead.
--#include each
--#include far
--#include join
--#include mark
--#include offer
--#include refusal

-- Leaves the key free only if this waiter is to have it.
---@param key string
---@param waiter string
---@param ticket string
---@param last_ticket string
local function queue_up(key, waiter, ticket, last_ticket)
    local queue, name = key .. QUEUE_SUFFIX, waiter:sub(1, -2)
    join(queue, waiter, ticket, last_ticket)

    local value = redis.call('GET', key)
    local their_ticket, them = offered(value)
    if not value then
        offer(key, waiter)
    elseif them and them:sub(1, -2) == name then
        redis.call('DEL', key)
    elseif them and tonumber(ticket) <= tonumber(their_ticket) then
        -- The set breaks ties in the same way on every node, which Lua's "<" would not.
        redis.call('ZADD', queue, their_ticket, them)
        if redis.call('ZRANGE', queue, '0', '0')[1] == waiter then
            redis.call('DEL', key)
        else
            redis.call('ZREM', queue, them)
        end
    end
end

return each(2, 8, function(key, value, ttl, slot, fence, waiter, ticket, last_ticket)
    -- Where the queue's commands are denied, a claim is a plain attempt.
    local is_queued = pcall(queue_up, key, waiter, ticket, last_ticket)
    return redis.call('SET', key, value, 'NX', 'PX', ttl) and raise_mark(slot, fence)
        or (is_queued and far_sign(key .. QUEUE_SUFFIX, waiter) or '') .. refusal(key)
end)
