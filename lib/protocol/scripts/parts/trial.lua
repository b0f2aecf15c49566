-- Where the first waiter gets no offer, nothing else finds out that it is dead. So its ticket is lowered
-- by one, which its next claim undoes. If that does not come in time, it is dropped.
---@param key string
---@param queue string
local function try_the_first(key, queue)
    local trial, first, ticket = key .. TRIAL_SUFFIX, unpack(redis.call('ZRANGE', queue, '0', '0', 'WITHSCORES'))
    if redis.call('GET', trial) ~= first .. ticket then
        ticket = ('%.0f'):format(math.max(ticket - 1, 0))
        redis.call('ZADD', queue, ticket, first)
        redis.call('SET', trial, first .. ticket, 'PX', 2 * TRIAL_MS)
    elseif redis.call('PTTL', trial) <= TRIAL_MS then
        redis.call('ZREM', queue, first)
        redis.call('DEL', trial)
    end
end
