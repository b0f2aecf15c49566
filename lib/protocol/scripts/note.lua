-- Notes that a node list is in use. A note that no nodes are confirmed to have never replaces one
-- of the same list. ARGV: marks, "DIGEST SIZE", confirmed.  Answers 1 if the list is noted.
--#include info

local notes, list, confirmed = ARGV[1] .. STATE_SUFFIX, ARGV[2], ARGV[3]
local field = 'list:' .. list:match('%d+') % LIST_SLOTS
local old = redis.pcall('HMGET', notes, field)[1] or ''
if confirmed == '0' and old:sub(1, #list + 1) == list .. ' ' then
    return 1
end
return now_ms and tonumber(redis.pcall('HSET', notes, field, list .. ' ' .. confirmed .. ' ' .. now_ms)) and 1 or 0
