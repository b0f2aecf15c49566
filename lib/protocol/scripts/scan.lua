-- Finds a page of keys, and touches none. It leaves out those that no name can make, but for fence marks and notes.
-- Item: pattern, cursor, "1" for keys of any type.  Answers {next cursor, key...}.
--#include each
--#include reserved

local STEP, STEPS = 200, 5
-- One more step must still fit in a reply.
local enough_keys, enough_bytes = 600, 100000

---@param key string
---@return boolean
local function is_marks_or_notes(key)
    local is_witness = key:find(WITNESS_NAME .. '$')
    return #key <= KEY_MAX and not is_witness and (key:find(MARKS_NAME .. '$') or key:find(MARKS_NAME .. STATE_SUFFIX .. '$'))
end

-- A key that the ACL denies is not ours. Redis 6 cannot tell.
---@param key string
---@return boolean
local function is_denied(key)
    local is_known, is_allowed = pcall(redis.acl_check_cmd, 'MGET', key)
    return is_known and is_allowed == false
end

return each(3, function(_, pattern, cursor, is_any_type)
    local answer, bytes = {cursor}, 0
    local only_strings = is_any_type == '1' and {} or {'TYPE', 'string'}
    for _ = 1, STEPS do
        local page = redis.call('SCAN', answer[1], 'MATCH', pattern, 'COUNT', STEP, unpack(only_strings))
        answer[1] = page[1]
        for _, key in ipairs(page[2]) do
            if (not is_reserved(key) or is_any_type == '1' and is_marks_or_notes(key)) and not is_denied(key) then
                answer[#answer + 1] = key
                bytes = bytes + #key
            end
        end
        if page[1] == '0' or #answer > enough_keys or bytes > enough_bytes then
            break
        end
    end
    return answer
end)
