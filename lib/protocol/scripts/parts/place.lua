-- Where a token stands in a value: at 1 if it holds the key, and further on if it is sealed.
-- No owner's text starts that early.
---@param value string|boolean
---@param token string
---@return integer|boolean|nil
local function place(value, token)
    local at = value and value:find(token, 1, true)
    return at and at < 40 and at
end
