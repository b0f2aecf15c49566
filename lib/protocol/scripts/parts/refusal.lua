--#include label

-- Says what is in an attempt's way: "TIME-LEFT VERDICT SINCE OWNER". Of readers it names one.
---@param key string
---@return string
local function refusal(key)
    local verdict, value = unwrap(redis.pcall('MGET', key)[1] or '')
    if verdict == REDLOCK_VERDICT_SHARED then
        value = redis.pcall('ZRANGE', key .. STATE_SUFFIX, '-1', '-1')[1] or ''
    end
    local since, _, _, owner = label(value)
    local left_ms = math.max(tonumber(redis.pcall('PTTL', key)) or 0, 0)
    return ('%.0f %d %s '):format(left_ms, verdict, since or 0) .. (owner or '')
end
