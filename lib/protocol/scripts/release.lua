-- Deletes each key that still holds its token, sealed or not, and offers it to the next waiter.
-- ARGV: tokens, {key}...  The tokens are one word, with a space between them.
-- Answers 1 if deleted and 0 if not; a lone 1 stands for all.
--#include each
--#include offer
--#include place

local ARGV, tokens = ARGV, ARGV[1]

---@param first integer
---@param last integer the keys' places in ARGV
---@return integer|table
local function release(first, last)
    local keys = {unpack(ARGV, first, last)}
    local values, queues, ours = redis.call('MGET', unpack(keys)), {unpack(keys)}, #keys
    for i = 1, ours do
        values[i], queues[i] = values[i] or '', keys[i] .. QUEUE_SUFFIX
    end
    -- No token has a space, so for a whole batch this compares each value with its own.
    if ours < #ARGV - 1 or table.concat(values, ' ') ~= tokens then
        ours = 0
        -- Each value makes way for its answer, and `keys` starts with ours.
        for i = 1, #keys do
            local at = (first + i - 3) * (TOKEN_LENGTH + 1)
            values[i] = place(values[i], tokens:sub(at + 1, at + TOKEN_LENGTH)) and 1 or 0
            keys[ours + 1], ours = keys[i], ours + values[i]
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
    return ours == #keys and 1 or #keys == 1 and 0 or values
end

local ok, answers = pcall(release, 2, #ARGV)
local at = 1
return ok and answers or each(2, 1, function()
    at = at + 1
    return release(at, at)
end)
