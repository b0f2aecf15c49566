-- Shows that scripts run, and names the commands that they may not use. It touches no key.
-- KEYS: marks.  Answers {the names, separated by spaces; 0 if the witness of clients with no prefix is denied, or else 1}.

local key, denied = KEYS[1], {}

-- Redis 6 cannot tell.
---@param ... string a command and its arguments
---@return boolean
local function is_denied(...)
    local is_known, is_allowed = pcall(redis.acl_check_cmd, ...)
    return is_known and is_allowed == false
end

for _, command in ipairs({
    {'MGET', key}, {'DEL', key}, {'PTTL', key}, {'PEXPIRE', key, '1'},
    {'HMGET', key, ''}, {'HSET', key, '', ''},
    {'GET', key}, {'EXISTS', key}, {'ZADD', key, '0', ''}, {'ZREM', key, ''},
    {'ZRANGE', key, '0', '0'},
    {'PUBLISH', CHANNEL_PREFIX, ''}, {'SUBSCRIBE', CHANNEL_PREFIX},
}) do
    if is_denied(unpack(command)) then
        denied[#denied + 1] = command[1]
    end
end
return {table.concat(denied, ' '), is_denied('MGET', WITNESS_NAME) and 0 or 1}
