-- Deletes each key that still holds its token, and offers it to the next waiter.
-- ARGV: {key, token}...  Answers 1 if deleted and 0 if not; a lone 1 stands for all.
--#include each
--#include offer

---@param ... string pairs of key and token
---@return integer|table
local function release(...)
    local items, keys, queues, ours, answers = {...}, {}, {}, {}, {}
    for i = 1, #items / 2 do
        keys[i] = items[2 * i - 1]
    end
    local values, count = redis.call('MGET', unpack(keys)), 0
    for i, key in ipairs(keys) do
        answers[i] = 0
        if values[i] == items[2 * i] then
            count = count + 1
            answers[i], ours[count], queues[count] = 1, key, key .. ':redlock:queue'
        end
    end
    if count > 0 then
        redis.call('DEL', unpack(ours))
        -- The keys are released now, whatever becomes of their queues.
        if redis.pcall('EXISTS', unpack(queues)) ~= 0 then
            for _, key in ipairs(ours) do
                pcall(offer, key)
            end
        end
    end
    return count == #keys and 1 or #keys == 1 and 0 or answers
end

local ok, answers = pcall(release, unpack(ARGV))
return ok and answers or each(1, 2, release)
