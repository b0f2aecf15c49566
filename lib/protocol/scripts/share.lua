-- Lets each reader in, if its key is free or shared and nobody waits for it.
-- ARGV: {key, reader, ttl}...  Answers "0", or else a refusal.
--#include each
--#include enter
--#include refusal

return each(1, 3, function(key, reader, ttl)
    local first = redis.call('ZRANGE', key .. QUEUE_SUFFIX, '0', '0')[1] or '~'
    return first == '~' and enter(key, reader, ttl) and '0' or refusal(key)
end)
