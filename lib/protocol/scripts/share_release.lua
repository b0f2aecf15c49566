-- Takes each reader out. The last one deletes the key, and offers it to the next waiter.
-- ARGV: {key, reader}...  Answers 1 if it was in and 0 if not.
--#include each
--#include offer
--#include readers

return each(1, 2, function(key, reader)
    local now = present(key)
    if redis.call('ZREM', key .. STATE_SUFFIX, reader) == 0 or not now then
        return 0
    end
    if not fit(key, now) then
        redis.call('DEL', key)
        pcall(offer, key)
    end
    return 1
end)
