--#include label

-- A token's serial starts with its lowest digit for as long as any client can live.
local TOKEN = '^' .. ('[-%w_]'):rep(CLIENT_ID_LENGTH) .. '%-[-%w_]+$'

-- Whether a key has a value of ours, or where others' locks are wanted, any short string that expires.
---@param key string
---@param wants_others any
---@return any
local function is_lock(key, wants_others)
    -- Reading a large value would hold the node up.
    local length = tonumber(redis.pcall('STRLEN', key)) or 0
    local value = length <= VALUE_MAX and redis.pcall('MGET', key)[1]
    if not value then
        return false
    end
    local is_token = #value == TOKEN_LENGTH and value:find(TOKEN)
    if is_token or label(value) or unwrap(value) ~= REDLOCK_VERDICT_HELD then
        return true
    end
    return wants_others and redis.call('PTTL', key) >= 0
end
