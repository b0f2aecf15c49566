--#include below

-- Raises a slot's fence mark, in the hash ARGV[1], to at least `fence`. Returns the old mark.
---@param slot string
---@param fence string "0" for a lock without one
---@return string
local function raise_mark(slot, fence)
    if fence == '0' then
        return '0'
    end
    local old = redis.call('HMGET', ARGV[1], slot)[1] or '0'
    if below(old, fence) then
        redis.call('HSET', ARGV[1], slot, fence)
    end
    return old
end
