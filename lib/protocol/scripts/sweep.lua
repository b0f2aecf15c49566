-- Scans one page for strings that have no expiry, and gives them one unless the TTL is "0".
-- ARGV: pattern, cursor, ttl.  Answers {next cursor, key...}.
--#include denied
--#include each
--#include reserved

-- Runs a command on a key, and returns nothing if the ACL denies that key, which is then not ours.
---@param ... string
---@return integer?
local function if_ours(...)
    local reply = redis.pcall(...)
    if is_denied(reply) and reply.err:find('access') then
        return nil
    elseif type(reply) == 'table' then
        error(reply)
    end
    return reply
end

return each(1, 3, function(pattern, cursor, ttl)
    local page = redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '200', 'TYPE', 'string')
    local answer = {page[1]}
    for _, key in ipairs(page[2]) do
        if not is_reserved(key) and if_ours('PTTL', key) == -1 and (ttl == '0' or if_ours('PEXPIRE', key, ttl)) then
            answer[#answer + 1] = key
        end
    end
    return answer
end)
