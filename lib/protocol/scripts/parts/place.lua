-- Where a token stands in a value: at 1 if it holds the key, and further on if it is sealed.
-- A seal's own text is shorter than SEAL_LENGTH_MAX, and no owner's starts that early.
---@param value string|boolean
---@param token string
---@return integer|boolean|nil
local function place(value, token)
    local at = value and value:find(token, 1, true)
    return at and at < SEAL_LENGTH_MAX and at
end
