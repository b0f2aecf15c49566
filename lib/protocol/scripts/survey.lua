-- Reads all the fence marks, and the notes of node lists.
-- ARGV: marks.  Answers {"SLOT MARK "..., "DIGEST SIZE CONFIRMED AGE-IN-MS "...}.
--#include each
--#include info

return each(1, 1, function(key)
    local fields, marks, lists = {}, {}, {}
    for slot = 1, FENCE_SLOTS do
        fields[slot] = tostring(slot - 1)
    end
    for slot, mark in ipairs(redis.call('HMGET', key, unpack(fields))) do
        marks[#marks + 1] = mark and #mark < 20 and mark:find('^%d+$') and fields[slot] .. ' ' .. mark .. ' ' or nil
    end
    for slot = 1, now_ms and LIST_SLOTS or 0 do
        local note = redis.pcall('HMGET', key .. STATE_SUFFIX, 'list:' .. slot - 1)[1] or ''
        local list, noted_ms = note:match('^(%d+ %d+ %d+) (%d+)$')
        lists[#lists + 1] = list and ('%s %.0f '):format(list, math.max(now_ms - noted_ms, 0))
    end
    return {table.concat(marks), table.concat(lists)}
end)
