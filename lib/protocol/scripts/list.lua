-- Scans one page for locks: our own, and if the pattern starts with literal text, any short string
-- that expires. ARGV: pattern, cursor.  Answers {next cursor, key...}.
--#include each
--#include label
--#include reserved

-- A token's serial starts with its lowest digit for as long as any client can live.
local TOKEN = '^' .. ('[-%w_]'):rep(CLIENT_ID_LENGTH) .. '%-[-%w_]+$'

---@param value string
---@return boolean|string|integer?
local function is_ours(value)
    return #value == TOKEN_LENGTH and value:find(TOKEN) or label(value) or unwrap(value) ~= REDLOCK_VERDICT_HELD
end

return each(1, 2, function(pattern, cursor)
    local page = redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '200', 'TYPE', 'string')
    local answer, is_literal = {page[1]}, pattern:find('^[^*?[]')
    for _, key in ipairs(page[2]) do
        -- Reading a large value would hold the node up. A key that the ACL denies is not ours.
        local value = not is_reserved(key) and (tonumber(redis.pcall('STRLEN', key)) or 0) <= VALUE_MAX
            and redis.pcall('MGET', key)[1]
        if value and (is_ours(value) or is_literal and redis.call('PTTL', key) >= 0) then
            answer[#answer + 1] = key
        end
    end
    return answer
end)
