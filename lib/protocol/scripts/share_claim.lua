-- Puts each reader in its key's queue, and lets it in unless a writer has the key or is ahead.
-- ARGV: {key, reader, ttl, waiter, ticket, last ticket}...
-- Answers "0", or else a refusal, which FAR_SIGN may lead.
--#include each
--#include enter
--#include far
--#include join
--#include offer
--#include refusal
--#include trial

-- The readers that come before the first writer.
---@param queue string
---@return string[]
local function leading_readers(queue)
    local readers = {}
    for i, waiter in ipairs(redis.call('ZRANGE', queue, '0', '255')) do
        if waiter:sub(TOKEN_LENGTH + 1, -2) ~= READER_SIGN then
            break
        end
        readers[i] = waiter
    end
    return readers
end

return each(1, 6, function(key, reader, ttl, waiter, ticket, last_ticket)
    local queue, value = key .. QUEUE_SUFFIX, redis.call('MGET', key)[1]
    local their_ticket, them = offered(value)
    join(queue, waiter, ticket, last_ticket)
    -- Whoever has an offer is out of the queue, and must stand in it to be compared.
    local is_rival = them and them:sub(1, -2) ~= waiter:sub(1, -2)
    local is_put_back = is_rival and redis.call('ZADD', queue, their_ticket, them) == 1
    local readers, is_next = leading_readers(queue), them and not is_rival
    for _, each_reader in ipairs(readers) do
        is_next = is_next or each_reader == waiter
    end

    if not is_next then
        if is_put_back then
            redis.call('ZREM', queue, them)
        elseif not value then
            offer(key)
        elseif value == SHARED_VALUE then
            try_the_first(key, queue, waiter)
        end
        return far_sign(queue, waiter) .. refusal(key)
    elseif them then
        redis.call('DEL', key)
    end
    local is_in, is_first = enter(key, reader, ttl)
    for _, each_reader in ipairs(is_first and readers or {}) do
        if each_reader ~= waiter then
            redis.pcall('PUBLISH', CHANNEL_PREFIX .. each_reader:sub(1, CLIENT_ID_LENGTH), key)
        end
    end
    return is_in and '0' or far_sign(queue, waiter) .. refusal(key)
end)
