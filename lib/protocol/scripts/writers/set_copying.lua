-- Takes each free key, and copies it. Only a node that keeps copies needs a script for that.
-- Items: key, token, ttl.  Answers as SET does; a lone OK stands for all.
--#include put_back

local ARGV, pcall_redis = ARGV, redis.pcall
local answers, taken = {}, {}
for i = 1, #lock_keys do
    local reply = pcall_redis('SET', lock_keys[i], ARGV[2 * i], 'NX', 'PX', ARGV[2 * i + 1])
    answers[i] = reply and reply.err and {err = reply.err:sub(1, ERROR_MAX)} or reply
    taken[#taken + 1] = reply and reply.ok and i or nil
end
if keeps_copies and #taken > 0 then
    local fields = {}
    for nth = 1, #taken do
        local i = taken[nth]
        fields[2 * nth - 1], fields[2 * nth] = copy_fields[i], deadline_for(ARGV[2 * i + 1]) .. ARGV[2 * i]
    end
    redis.call('HSET', ledger, unpack(fields))
end
return #taken == #answers and answers[1] or answers
