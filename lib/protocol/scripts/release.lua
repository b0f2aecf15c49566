-- Deletes each key that still holds its token, sealed or not, or offers it to the next waiter.
-- ARGV: tokens, {key}...  The tokens are one word, with a space between them.
-- Answers 1 if it held the token and 0 if not; a lone 1 stands for all.
--#include each
--#include offer
--#include place

-- This is the servers' hottest code. A call costs more than all else, so a whole batch usually takes three.
local ARGV, tokens = ARGV, ARGV[1]

---@param keys string[] that are ours
local function give_up(keys)
    local queues, unwanted = {}, keys
    for i = 1, #keys do
        queues[i] = keys[i] .. QUEUE_SUFFIX
    end
    if #keys == 1 or redis.pcall('EXISTS', unpack(queues)) ~= 0 then
        unwanted = {}
        for i = 1, #keys do
            if not try_offer(keys[i], queues[i]) then
                unwanted[#unwanted + 1] = keys[i]
            end
        end
    end
    if #unwanted > 0 then
        redis.call('DEL', unpack(unwanted))
    end
end

---@param first integer
---@param last integer the keys' places in ARGV
---@return integer|table
local function release(first, last)
    local keys = {unpack(ARGV, first, last)}
    local values = redis.call('MGET', unpack(keys))
    for i = 1, #keys do
        values[i] = values[i] or ''
    end
    -- No token has a space, so for a whole batch this compares each value with its own.
    if #keys == #ARGV - 1 and table.concat(values, ' ') == tokens then
        give_up(keys)
        return 1
    end
    local ours, answers = {}, {}
    for i = 1, #keys do
        local before = (first + i - 3) * (TOKEN_LENGTH + 1)
        answers[i] = place(values[i], tokens:sub(before + 1, before + TOKEN_LENGTH)) and 1 or 0
        if answers[i] == 1 then
            ours[#ours + 1] = keys[i]
        end
    end
    if #ours > 0 then
        give_up(ours)
    end
    return #keys == 1 and answers[1] or answers
end

local ok, answers = pcall(release, 2, #ARGV)
local at = 1
return ok and answers or each(2, 1, function()
    at = at + 1
    return release(at, at)
end)
