--#include each

-- Answers the whole batch in one step. Only if that fails does it go item by item, so that each gets its own error.
---@param step function gets the first item and the last
---@return any
local function together(step)
    local ok, answers = pcall(step, 1, count)
    if ok then
        return answers
    end
    local item = 0
    return each(0, function()
        item = item + 1
        return step(item, item)
    end)
end
