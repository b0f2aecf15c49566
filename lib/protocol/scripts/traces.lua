-- Scans one page for traces of a grant: locks, fence marks, and the notes of node lists that have been used.
-- ARGV: pattern, cursor.  Answers {next cursor, key...}.
--#include each
--#include ours
--#include reserved

---@param key string
---@return boolean
local function has_used_list(key)
    for slot = 0, LIST_SLOTS - 1 do
        -- A list that has only been tried has a time, and no node confirmed.
        local note = redis.pcall('HMGET', key, 'list:' .. slot)[1]
        if note and not note:find(' 0 [1-9]%d*$') then
            return true
        end
    end
    return false
end

---@param key string
---@param is_literal any
---@return any
local function is_trace(key, is_literal)
    if key:find(WITNESS_NAME .. '$') then
        return false
    elseif key:find(MARKS_NAME .. STATE_SUFFIX .. '$') then
        return has_used_list(key)
    end
    return key:find(MARKS_NAME .. '$') or not is_reserved(key) and is_lock(key, is_literal)
end

return each(1, 2, function(pattern, cursor)
    local page = redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '200')
    local answer = {page[1]}
    for _, key in ipairs(page[2]) do
        if is_trace(key, pattern:find('^[^*]')) then
            answer[#answer + 1] = key
        end
    end
    return answer
end)
