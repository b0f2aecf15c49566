-- Raises fence marks to those of other nodes, and on request forgets the node lists that were noted.
-- Item: the marks' key, "SLOT MARK "..., "1" to forget, the nonce of the witness for which this is the last copy or "0".
-- Answers 1.
--#include each
--#include mark

return each(3, function(key, theirs, forgets, nonce)
    marks = key
    for slot, mark in theirs:gmatch('(%d+) (%d+) ') do
        raise_mark(slot, mark)
    end
    local notes = key .. STATE_SUFFIX
    if nonce ~= '0' then
        redis.pcall('HSET', notes, 'copier', nonce .. ' ')
    end
    for slot = 0, forgets == '1' and LIST_SLOTS - 1 or -1 do
        -- A note that no node is confirmed to have raises no alarm, and still shows where it was.
        local list = (redis.pcall('HMGET', notes, 'list:' .. slot)[1] or ''):match('^%d+ %d+ ')
        if list then
            redis.call('HSET', notes, 'list:' .. slot, list .. '0 0')
        end
    end
    return 1
end)
