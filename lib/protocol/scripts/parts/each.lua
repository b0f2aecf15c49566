-- Answers each item of a batch, so that one item's error never fails its neighbours. That is
-- also why keys come in ARGV: an ACL refuses a whole EVAL for one of its KEYS.
---@param first integer where the items start in ARGV
---@param width integer arguments per item
---@param step function
---@return table
local function each(first, width, step)
    local answers = {}
    for at = first, #ARGV, width do
        local ok, answer = pcall(step, unpack(ARGV, at, at + width - 1))
        if not ok then
            -- Redis 6 raises strings, and later versions raise tables.
            answer = {err = string.sub(answer.err or answer, 1, 200)}
        end
        answers[#answers + 1] = answer
    end
    return answers
end
