-- Looks at a semaphore's gate, and at so many of its slots.
-- ARGV: {gate, count}...  Answers "1" if the gate is taken and "0" if not. Then follows, for each slot up to
-- the last that is free, "1" if it is and "0" if not.
--#include each

return each(1, 2, function(gate, count)
    local stem, keys = gate:sub(1, -#GATE_SUFFIX - 1):match('^.*#'), {gate}
    for slot = 0, count - 1 do
        keys[slot + 2] = stem .. slot
    end
    local signs, last = redis.call('MGET', unpack(keys)), 1
    signs[1] = signs[1] and '1' or '0'
    for i = 2, #signs do
        signs[i], last = signs[i] and '0' or '1', signs[i] and last or i
    end
    return table.concat(signs, '', 1, last)
end)
