-- Reads all the fence marks.
-- Item: the marks' key.  Answers "SLOT MARK "...
--#include each

return each(0, function(key)
    local fields, marks = {}, {}
    for slot = 1, FENCE_SLOTS do
        fields[slot] = tostring(slot - 1)
    end
    for slot, mark in ipairs(redis.call('HMGET', key, unpack(fields))) do
        if mark and #mark < 20 and mark:find('^%d+$') then
            marks[#marks + 1] = fields[slot] .. ' ' .. mark .. ' '
        end
    end
    return table.concat(marks)
end)
