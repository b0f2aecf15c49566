-- Says who the server is, and how long ago it was last known to be promoted from a replica. Redis
-- does not keep that time, so the first client to see a promotion notes it.
-- ARGV: marks, "1" at a handshake or "0" at a ping.
-- Answers {run_id, its clock in ms, that age in ms or a negated PROMOTION_ constant,
--          1 if it has fence marks, 1 if it is known to have no append-only file}.
--#include denied
--#include info

local notes, is_handshake = ARGV[1] .. STATE_SUFFIX, ARGV[2] == '1'
local run_id = server:match('\nrun_id:(%w+)') or ''

---@param text string
---@param field string
---@return string? its value, unless that is all zeroes
local function trace(text, field)
    return text:match('\n' .. field .. ':(0*[1-9a-f]%x*)')
end

-- Redis 7 also gets a former id from a snapshot, so there it proves nothing alone. A replica that
-- never reached its primary has received nothing, but a command has promoted it.
local stats, commands = info('stats'), is_handshake and info('commandstats') or ''
local received = trace(stats, 'total_net_repl_input_bytes')
local was_replica = received or commands:find('cmdstat_replicaof:') or commands:find('cmdstat_slaveof:')
local is_redis_6 = not stats:find('total_net_repl_input_bytes')
local former_id = (was_replica or is_redis_6) and trace(info('replication'), 'master_replid2') or nil
was_replica = was_replica or former_id

-- Each time as a replica changes one of the two traces. Either can also fade, which means nothing.
---@return integer
local function promotion_age_ms()
    local note = (was_replica or is_handshake) and redis.pcall('HMGET', notes, 'promoted')[1] or ''
    local noted_id, noted_bytes, noted_former, noted_ms = note:match('^(%w*) (%d*) (%x*) (%d+)$')
    if now_ms and noted_id == run_id and tonumber(noted_ms) <= tonumber(now_ms)
        and noted_bytes == (received or noted_bytes) and noted_former == (former_id or noted_former) then
        return now_ms - noted_ms
    elseif not was_replica and noted_id ~= run_id then
        return -PROMOTION_NONE
    end
    note = table.concat({run_id, received or '', former_id or '', now_ms}, ' ')
    -- A server that takes no writes just now is asked again, and is of no age until then.
    return now_ms and not is_denied(redis.pcall('HSET', notes, 'promoted', note)) and 0 or -PROMOTION_UNNOTED
end

return {run_id, now_ms or '', promotion_age_ms(),
        is_handshake and redis.pcall('EXISTS', ARGV[1]) == 1 and 1 or 0,
        is_handshake and info('persistence'):find('\naof_enabled:0') and 1 or 0}
