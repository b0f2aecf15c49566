-- A call is for a batch of items. ARGV[1] is their number, KEYS starts with the key of each, and ARGV goes on with the
-- arguments of each in turn. The rest of KEYS declares the keys that are named after those: see enum key.
local count = tonumber(ARGV[1])

-- Answers each item, so that one item's error never fails its neighbours.
---@param width integer arguments per item
---@param step function gets the key, and then those
---@return table
local function each(width, step)
    local answers = {}
    for i = 1, count do
        local ok, answer = pcall(step, KEYS[i], unpack(ARGV, 2 + (i - 1) * width, 1 + i * width))
        if not ok then
            -- Redis 6 raises strings, and later versions raise tables.
            answer = {err = string.sub(answer.err or answer, 1, ERROR_MAX)}
        end
        answers[i] = answer
    end
    return answers
end
