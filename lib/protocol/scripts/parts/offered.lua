-- The ticket and the waiter that a key's value is an offer to, or nothing.
---@param value string|boolean
---@return string?, string?
local function offered(value)
    return string.match(value or '', '^' .. OFFER_PREFIX .. '(%d+):(.+)$')
end
