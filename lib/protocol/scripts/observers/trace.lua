-- Says whether each key shows a grant: it is a lock, a ledger with a fence mark or a copy, or the notes of a node list that
-- has been used. The ledger of clients with no prefix lists the others, so that `init` speaks for none that replaces them.
-- Items: key, "1" if another library's lock counts.  Answers 1 if it does and 0 if not.
--#include each
--#include ledgers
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

---@param ledger string
---@return boolean
local function has_mark_or_copy(ledger)
    local page = redis.call('HSCAN', ledger, '0', 'COUNT', '100')
    for at = 1, #page[2], 2 do
        if page[2][at]:find('^[%d' .. COPY_MARK .. ']') then
            return true
        end
    end
    return page[1] ~= '0'
end

return each(1, function(key, wants_others)
    if key:find(LEDGER_NAME .. STATE_SUFFIX .. '$') then
        return has_used_list(key) and 1 or 0
    elseif not key:find(LEDGER_NAME .. '$') then
        return is_lock(key, wants_others == '1') and 1 or 0
    end
    if KEYS[#KEYS] == LEDGER_NAME and key ~= LEDGER_NAME then
        enlist_as_found(LEDGER_NAME, key)
    end
    return has_mark_or_copy(key) and 1 or 0
end)
