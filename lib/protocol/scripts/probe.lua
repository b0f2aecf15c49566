-- Shows that scripts run, and names the commands that they may not use.
-- ARGV: marks.  Answers the names, separated by spaces, or the error for touching a key.
--#include denied

local key, denied = ARGV[1], {}

---@param ... string a command and its arguments
---@return boolean
local function allowed(...)
    local known, answer = pcall(redis.acl_check_cmd, ...)
    return known and answer
end

-- Some servers let a script touch only the keys in KEYS, and ours are all in ARGV.
local is_known, may_read = pcall(redis.acl_check_cmd, 'MGET', key)
local touched = not (is_known and not may_read) and redis.pcall('MGET', key) or {}
if touched.err and not is_denied(touched) then
    return touched
end

-- Redis 6 cannot tell. Nor can we tell a denied command from a denied key, if this key is one.
if allowed('SET', key, '') then
    for _, command in ipairs({
        {'MGET', key}, {'DEL', key}, {'PTTL', key}, {'PEXPIRE', key, '1'},
        {'HMGET', key, ''}, {'HSET', key, '', ''},
        {'GET', key}, {'EXISTS', key}, {'ZADD', key, '0', ''}, {'ZREM', key, ''},
        {'ZRANGE', key, '0', '0'},
        {'PUBLISH', CHANNEL_PREFIX, ''}, {'SUBSCRIBE', CHANNEL_PREFIX},
    }) do
        if not allowed(unpack(command)) then
            denied[#denied + 1] = command[1]
        end
    end
end
return table.concat(denied, ' ')
