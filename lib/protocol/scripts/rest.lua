-- Releases each lock, and leaves its key resting for the TTL. One that has been broken is just released.
-- ARGV: {key, token, ttl}...  Answers 1 if the key held the token and 0 if not.
--#include each
--#include offer
--#include place

return each(1, 3, function(key, token, ttl)
    local value = redis.call('MGET', key)[1]
    local at = place(value, token)
    if not at then
        return 0
    end
    -- A full node refuses SET as a script's first write.
    redis.call('DEL', key)
    if at == 1 then
        -- Without the token, so that this command finds nothing if it is sent again.
        redis.call('SET', key, REST_PREFIX .. ('-'):rep(TOKEN_LENGTH) .. value:sub(TOKEN_LENGTH + 1), 'PX', ttl)
    else
        pcall(offer, key)
    end
    return 1
end)
