-- Deletes each key that still holds its token, sealed or not, and offers it to the next waiter.
-- ARGV: {key, token}...  Answers 1 if deleted and 0 if not; a lone 1 stands for all.
--#include each
--#include offer
--#include place

---@param first integer
---@param last integer the items' place in ARGV
---@return integer|table
local function release(first, last)
    local ARGV, keys, queues, count = ARGV, {}, {}, 0
    for at = first, last, 2 do
        count = count + 1
        keys[count] = ARGV[at]
    end
    -- Each value makes way for its answer, and `keys` keeps only ours.
    local values, ours = redis.call('MGET', unpack(keys)), 0
    for i = 1, count do
        local at = first + 2 * i - 2
        if values[i] == ARGV[at + 1] or place(values[i], ARGV[at + 1]) then
            ours = ours + 1
            values[i], keys[ours], queues[ours] = 1, ARGV[at], ARGV[at] .. QUEUE_SUFFIX
        else
            values[i] = 0
        end
    end
    if ours > 0 then
        redis.call('DEL', unpack(keys, 1, ours))
        -- The keys are released now, whatever becomes of their queues.
        if redis.pcall('EXISTS', unpack(queues)) ~= 0 then
            for i = 1, ours do
                pcall(offer, keys[i])
            end
        end
    end
    return ours == count and 1 or count == 1 and 0 or values
end

local ok, answers = pcall(release, 1, #ARGV)
local at = -1
return ok and answers or each(1, 2, function()
    at = at + 2
    return release(at, at)
end)
