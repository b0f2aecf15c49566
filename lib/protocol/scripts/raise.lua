-- Raises the fence mark of each key that still holds its token.
-- Items: key, token, slot, fence.  Answers 1 if it does and 0 if not.
--#include each
--#include mark
--#include place

return each(3, function(key, token, slot, fence)
    if place(redis.call('MGET', key)[1], token) ~= 1 then
        return 0
    end
    raise_mark(slot, fence)
    return 1
end)
