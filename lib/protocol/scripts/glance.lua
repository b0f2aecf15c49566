-- Reads each key's value, or a hash of one that is long, so that a watcher can tell a change.
-- ARGV: {key}...  Answers that text, or nil if there is no such string.
--#include each

---@param value string|boolean
---@return string|boolean
local function brief(value)
    return value and #value > VALUE_MAX and redis.sha1hex(value) or value
end

local values = redis.pcall('MGET', unpack(ARGV))
if values.err then
    return each(1, 1, function(key) return brief(redis.call('MGET', key)[1]) end)
end
for i = 1, #values do
    values[i] = brief(values[i])
end
return values
