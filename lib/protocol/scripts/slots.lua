-- Finds a page of the slots that are taken, of the semaphore with this key.
-- ARGV: key, the first slot.  Answers {the next page's first slot or "0", key...}.
--#include each
--#include label

return each(1, 2, function(key, first)
    local keys, answer = {}, {'0'}
    for slot = tonumber(first), REDLOCK_SLOTS_MAX - 1 do
        keys[#keys + 1] = key .. '#' .. slot
    end
    -- Whoever may not read these keys has no such semaphore.
    for i, value in ipairs(redis.pcall('MGET', unpack(keys))) do
        local _, slots = label(select(2, unwrap(value or '')))
        if #answer > 200 then
            answer[1] = tostring(first + i - 1)
            break
        elseif slots and slots ~= '0' then
            answer[#answer + 1] = keys[i]
        end
    end
    return answer
end)
