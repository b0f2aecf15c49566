-- Scans one page for locks: our own, and if the pattern starts with literal text, any short string
-- that expires. ARGV: pattern, cursor.  Answers {next cursor, key...}.
--#include each
--#include ours
--#include reserved

return each(1, 2, function(pattern, cursor)
    local page = redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '200', 'TYPE', 'string')
    local answer, is_literal = {page[1]}, pattern:find('^[^*?[]')
    for _, key in ipairs(page[2]) do
        if not is_reserved(key) and is_lock(key, is_literal) then
            answer[#answer + 1] = key
        end
    end
    return answer
end)
