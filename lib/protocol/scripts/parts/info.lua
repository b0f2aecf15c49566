-- A section of INFO, or "" where that is denied.
---@param section string
---@return string
local function info(section)
    local text = redis.pcall('INFO', section)
    return type(text) == 'string' and text or ''
end

local server = info('server')

-- TIME would need a permission of its own.
local now_ms = server:match('\nserver_time_usec:(%d+)%d%d%d')
