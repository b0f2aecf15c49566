-- Scans one page for strings that have no expiry, and gives them one unless the TTL is "0".
-- ARGV: pattern, cursor, ttl.  Answers {next cursor, key...}.
--#include each
--#include reserved

return each(1, 3, function(pattern, cursor, ttl)
    local page = redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '200', 'TYPE', 'string')
    local answer = {page[1]}
    for _, key in ipairs(page[2]) do
        if not is_reserved(key) and redis.call('PTTL', key) == -1 then
            if ttl ~= '0' then
                redis.call('PEXPIRE', key, ttl)
            end
            answer[#answer + 1] = key
        end
    end
    return answer
end)
