-- Scans one page for locks: our own, and if the pattern starts with literal text, any short string
-- that expires. ARGV: pattern, cursor.  Answers {next cursor, key...}.
--#include each
--#include ours
--#include reserved

local PAGE, SCANS = 200, 5

return each(1, 2, function(pattern, cursor)
    local answer, is_literal = {cursor}, pattern:find('^[^*?[]')
    -- Other data would cost a round trip for each scan.
    for _ = 1, SCANS do
        local page = redis.call('SCAN', answer[1], 'MATCH', pattern, 'COUNT', PAGE, 'TYPE', 'string')
        answer[1] = page[1]
        for _, key in ipairs(page[2]) do
            if not is_reserved(key) and is_lock(key, is_literal) then
                answer[#answer + 1] = key
            end
        end
        if page[1] == '0' or #answer > PAGE / 2 then
            break
        end
    end
    return answer
end)
