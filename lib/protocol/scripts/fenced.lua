-- Takes each free key, and raises its fence mark to the highest of the batch's proposals.
-- The lowest proposal and the highest come first in ARGV. Items: key, token, ttl, slot.
-- Answers 0 if the key is taken, or else the old mark, or "0" for one below every proposal. A
-- lone "0" stands for all. The marks are read and written once for the whole batch.
--#include each
--#include below

local KEYS, ARGV, pcall_redis = KEYS, ARGV, redis.pcall
local marks, lowest, highest = KEYS[#KEYS], ARGV[2], ARGV[3]

-- Redis keeps a small hash as a list, and searches it for each field, unless a value is over 64 bytes.
local ABOUT = 'format 1: the fence marks of redlock, by slot. They must only rise: do not delete'

---@return string|table
local function take_all()
    local slots, raised, words, usual = {}, {'about', ABOUT}, 2, true
    for i = 1, count do
        slots[i] = ARGV[3 * i + 3]
    end
    -- Each old mark makes way for its answer.
    local answers, known_low = redis.call('HMGET', marks, unpack(slots)), false
    for i = 1, #slots do
        local old = answers[i]
        local reply = pcall_redis('SET', KEYS[i], ARGV[3 * i + 1], 'NX', 'PX', ARGV[3 * i + 2])
        if not reply or reply.err then
            answers[i], usual = reply and {err = reply.err:sub(1, 200)} or 0, false
        else
            -- A batch leaves all its marks the same, so the next one meets few different ones.
            local is_low = old == known_low or not old or below(old, lowest)
            known_low = is_low and old
            if is_low or below(old, highest) then
                raised[words + 1], raised[words + 2], words = slots[i], highest, words + 2
            end
            answers[i], usual = is_low and '0' or old, usual and is_low
        end
    end
    if words > 2 then
        redis.call('HSET', marks, unpack(raised))
    end
    return usual and '0' or answers
end

local ok, answers = pcall(take_all)
return ok and answers or each(0, function() error(answers, 0) end)
