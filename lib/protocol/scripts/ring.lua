-- Tells the holder of a semaphore's gate that a slot has been given up: "GATE SLOT".
-- ARGV: {gate, slot}...  Answers 1.
--#include each

return each(1, 2, function(gate, slot)
    local token = redis.call('MGET', gate)[1]
    if token and #token == TOKEN_LENGTH then
        redis.pcall('PUBLISH', CHANNEL_PREFIX .. token:sub(1, CLIENT_ID_LENGTH), gate .. ' ' .. slot)
    end
    return 1
end)
