-- Tells values apart without showing them. It is above 0, and has at most 29 bits.
---@param value string
---@return integer
local function digest(value)
    return tonumber(redis.sha1hex(value):sub(1, 7), 16) + 1
end
