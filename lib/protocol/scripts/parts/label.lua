--#include offered

-- What a value stands for, and the holder's own value that is in it.
---@param value string
---@return integer redlock_verdict
---@return string
---@return string? the digest of the holder that a seal names
local function unwrap(value)
    if not value:find('^redlock:') then
        return REDLOCK_VERDICT_HELD, value
    elseif value:sub(1, #REST_PREFIX) == REST_PREFIX then
        return REDLOCK_VERDICT_RESTING, value:sub(#REST_PREFIX + 1)
    end
    local holder, inner = value:match('^' .. SEAL_PREFIX .. '(%d+):(.*)$')
    return holder and REDLOCK_VERDICT_BROKEN or value == SHARED_VALUE and REDLOCK_VERDICT_SHARED
        or offered(value) and REDLOCK_VERDICT_OFFERED or REDLOCK_VERDICT_HELD, inner or value, holder
end

-- When a holder's attempt began, its semaphore's slots, its group's names, and its owner.
---@param value string
---@return string?, string?, string?, string?
local function label(value)
    return value:sub(TOKEN_LENGTH + 1, VALUE_MAX):match('^' .. LABEL_START .. '(%d+):(%d+):(%d+):(.*)$')
end
