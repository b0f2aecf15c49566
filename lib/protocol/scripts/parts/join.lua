-- Puts a waiter in its key's queue, or leaves it there.
---@param queue string
---@param waiter string
---@param ticket string
---@param last_ticket string
local function join(queue, waiter, ticket, last_ticket)
    local name = waiter:sub(1, -2)
    -- The waiter may have begun or ceased to listen since it last came.
    redis.call('ZREM', queue, name .. '+', name .. '-')
    -- A queue must never be without an expiry, so find out first whether we may set one.
    redis.call('PEXPIRE', queue, QUEUE_MS)
    redis.call('ZADD', queue, 'GT', ticket, waiter, last_ticket, '~')
    redis.call('PEXPIRE', queue, QUEUE_MS)
end
