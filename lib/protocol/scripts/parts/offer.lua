-- A queue is a sorted set of waiters by ticket. Its last member, "~", holds the highest ticket
-- given out. A waiter's name is its client's id, a serial, and "+" if the client listens.

-- Keeps a free key for the first waiter, who leaves the queue. Returns whether it did.
---@param key string
---@param claimant string? a waiter that needs no offer, being here
---@return boolean?
local function offer(key, claimant)
    local queue = key .. QUEUE_SUFFIX
    for skips_left = 64, 0, -1 do
        local waiter, ticket = unpack(redis.call('ZRANGE', queue, '0', '0', 'WITHSCORES'))
        if waiter == '~' then
            redis.call('DEL', queue)
        end
        if not waiter or waiter == '~' or waiter == claimant then
            return false
        end
        redis.call('ZREM', queue, waiter)
        local heard = redis.pcall('PUBLISH', CHANNEL_PREFIX .. waiter:sub(1, CLIENT_ID_LENGTH), key)
        if heard ~= 0 or waiter:sub(-1) ~= '+' or skips_left == 0 then
            redis.call('SET', key, OFFER_PREFIX .. ticket .. ':' .. waiter, 'NX', 'PX', OFFER_MS)
            return true
        end
    end
end
