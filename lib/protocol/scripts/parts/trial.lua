-- Where the first waiter gets no offer, nothing else finds out that it is dead. So its ticket is lowered
-- by one, which its next claim undoes. If that does not come in time, it is dropped. Those who have ceased
-- to listen are dropped at once, or a host's death would cost a trial for each of its waiters.
---@param key string
---@param queue string
---@param caller string a waiter in the queue
local function try_the_first(key, queue, caller)
    local trial = key .. TRIAL_SUFFIX
    for _ = 0, 64 do
        local first, ticket = unpack(redis.call('ZRANGE', queue, '0', '0', 'WITHSCORES'))
        if first == caller then
            return
        elseif redis.call('GET', trial) == first .. ticket then
            if redis.call('PTTL', trial) > TRIAL_MS then
                return
            end
            redis.call('DEL', trial)
        -- The message is no lock's key, so it wakes nobody.
        elseif first:sub(-1) ~= '+' or redis.pcall('PUBLISH', CHANNEL_PREFIX .. first:sub(1, CLIENT_ID_LENGTH), QUEUE_SUFFIX) ~= 0 then
            ticket = ('%.0f'):format(math.max(ticket - 1, 0))
            redis.call('ZADD', queue, ticket, first)
            redis.call('SET', trial, first .. ticket, 'PX', 2 * TRIAL_MS)
            return
        end
        redis.call('ZREM', queue, first)
    end
end
