--#include label

-- A token's serial starts with its lowest digit for as long as any client can live.
local TOKEN = '^' .. ('[-%w_]'):rep(CLIENT_ID_LENGTH) .. '%-[-%w_]+$'

-- Whether a key has a value of ours, or where others' locks are wanted, any short string that expires.
---@param key string
---@param wants_others any
---@return any
local function is_lock(key, wants_others)
    -- Reading a large value would hold the node up.
    local value = (tonumber(redis.pcall('STRLEN', key)) or 0) <= VALUE_MAX and redis.pcall('MGET', key)[1]
    return value and (#value == TOKEN_LENGTH and value:find(TOKEN) or label(value)
        or unwrap(value) ~= REDLOCK_VERDICT_HELD or wants_others and redis.call('PTTL', key) >= 0)
end
