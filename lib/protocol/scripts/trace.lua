-- Says whether each key shows a grant: it is a lock, fence marks, or the notes of a node list that has been used.
-- Items: key, "1" if another library's lock counts.  Answers 1 if it does and 0 if not.
--#include each
--#include ours

---@param key string
---@return boolean
local function has_used_list(key)
    for place = 0, LISTS_MAX - 1 do
        -- A list that has only been tried has a time, and no node confirmed.
        local note = redis.pcall('HMGET', key, 'list:' .. place)[1]
        if note and not note:find(' 0 [1-9]%d*$') then
            return true
        end
    end
    return false
end

return each(1, function(key, wants_others)
    if key:find(MARKS_NAME .. STATE_SUFFIX .. '$') then
        return has_used_list(key) and 1 or 0
    end
    return (key:find(MARKS_NAME .. '$') or is_lock(key, wants_others == '1')) and 1 or 0
end)
