--#include tell

-- Puts an offer to the first waiter that is alive in the key's place. That waiter leaves the queue, and is returned.
---@param key string
---@param queue string its own, or its semaphore's
---@param claimant string? a waiter that needs no offer, being here
---@return string?
local function offer(key, queue, claimant)
    for skips_left = SKIPS_MAX, 0, -1 do
        local waiter, ticket = unpack(redis.call('ZRANGE', queue, '0', '0', 'WITHSCORES'))
        if waiter == LAST_TICKET then
            redis.call('DEL', queue)
        end
        if not waiter or waiter == LAST_TICKET or waiter == claimant then
            return nil
        end
        redis.call('ZREM', queue, waiter)
        local message = queue == key .. QUEUE_SUFFIX and key or message_for(key:match('%d+$'), waiter, queue)
        if tell(waiter, message) or skips_left == 0 then
            redis.call('SET', key, OFFER_PREFIX .. ticket .. ':' .. waiter, 'PX', OFFER_MS)
            return waiter
        end
    end
end

-- As offer, for a key that must go whatever becomes of the queue.
---@param key string
---@param queue string
---@return string|boolean|nil
local function try_offer(key, queue)
    local ok, waiter = pcall(offer, key, queue)
    return ok and waiter
end
