-- FAR_SIGN for a waiter that listens and has a crowd ahead of it, and that may thus poll less often. Else "".
---@param queue string
---@param waiter string
---@return string
local function far_sign(queue, waiter)
    local front = waiter:sub(-1) == '+' and redis.pcall('ZRANGE', queue, '0', QUEUE_FRONT - 1) or {}
    for i = 1, QUEUE_FRONT do
        if not front[i] or front[i] == waiter then
            return ''
        end
    end
    return FAR_SIGN
end
