-- Runs a script that knows nothing of copies, and then copies the keys that it has written.
--#include put_back

-- A call costs more than all else, so what the script writes is noted, and not read again.
-- A key's TTL is false if it is gone, and true if it has been kept.
local written_values, written_ttls = {}, {}

---@param run function redis.call or redis.pcall
---@return function
local function watched(run)
    return function(command, key, ...)
        local reply = run(command, key, ...)
        if command == 'SET' and reply and reply.ok then
            local value, _, second, third = ...
            written_values[key], written_ttls[key] = value, third or second or true
        elseif command == 'PEXPIRE' and reply == 1 then
            written_ttls[key] = ...
        elseif command == 'DEL' and type(reply) == 'number' then
            for _, deleted in ipairs({key, ...}) do
                written_ttls[deleted] = false
            end
        end
        return reply
    end
end

local function copy_all()
    local kept, dropped, found = {}, {}, nil
    for i, key in ipairs(lock_keys) do
        local ttl, value = written_ttls[key], written_values[key]
        if ttl == true then
            ttl = redis.call('PTTL', key)
        end
        if ttl and not value then
            found = found or redis.call('MGET', unpack(lock_keys))
            value = found[i]
            ttl = value and is_ours(value) and ttl or false
        end
        if ttl and (#value == TOKEN_LENGTH or not offered(value)) then
            kept[#kept + 1] = copy_fields[i]
            kept[#kept + 1] = deadline_for(ttl) .. value
        elseif ttl ~= nil then
            dropped[#dropped + 1] = copy_fields[i]
        end
    end
    if #kept > 0 then
        redis.call('HSET', ledger, unpack(kept))
    end
    if #dropped > 0 then
        redis.call('HDEL', ledger, unpack(dropped))
    end
end

---@param script function gets what it is to use as `redis`
---@return any
local function with_copies(script)
    if not keeps_copies then
        return script(redis)
    end
    local answers = script(setmetatable({call = watched(redis.call), pcall = watched(redis.pcall)}, {__index = redis}))
    copy_all()
    return answers
end
