-- Makes each key that still holds its token last for at least the TTL.
-- ARGV: {key, token, ttl}...  Answers 1 if it does, EXTENSION_SEALED if it has been broken, and else 0.
-- A lone 1 stands for all.
--#include each
--#include place

-- Both this name and the option GT came with Redis 7.
local ARGV, call, has_gt = ARGV, redis.call, redis.REDIS_VERSION

---@param first integer
---@param last integer the items' places in ARGV
---@return integer|table
local function extend(first, last)
    local keys, usual, may_skip_pttl = {}, true, false
    for i = 1, (last - first) / 3 + 1 do
        keys[i] = ARGV[first + 3 * i - 3]
    end
    -- Unlike GET, MGET takes a key of another type for a missing one. Each value makes way for its answer.
    local values = call('MGET', unpack(keys))
    for i = 1, #keys do
        local key, token, ttl = keys[i], ARGV[first + 3 * i - 2], ARGV[first + 3 * i - 1]
        local at = values[i] == token and 1 or place(values[i], token)
        if at ~= 1 then
            values[i], usual = at and EXTENSION_SEALED or 0, false
        else
            -- GT leaves a key alone that has no expiry, and that one needs it most.
            local is_done = may_skip_pttl and call('PEXPIRE', key, ttl, 'GT') == 1
            if not is_done and call('PTTL', key) < tonumber(ttl) then
                call('PEXPIRE', key, ttl)
            end
            -- The first goes the long way, so that a denied PTTL shows before the day it is needed.
            values[i], may_skip_pttl = 1, has_gt
        end
    end
    return usual and 1 or #keys == 1 and values[1] or values
end

local ok, answers = pcall(extend, 1, #ARGV - 2)
local at = -2
return ok and answers or each(1, 3, function()
    at = at + 3
    return extend(at, at)
end)
