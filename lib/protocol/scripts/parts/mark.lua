--#include below

local marks = KEYS[#KEYS]

-- Raises a slot's fence mark to at least `fence`. Returns the old mark.
---@param slot string
---@param fence string "0" for a lock without one
---@return string
local function raise_mark(slot, fence)
    if fence == '0' then
        return '0'
    end
    local old = redis.call('HMGET', marks, slot)[1] or '0'
    if below(old, fence) then
        redis.call('HSET', marks, slot, fence)
    end
    return old
end
