-- Says who the server is, and how long ago it was last known to be promoted from a replica. Redis
-- does not keep that time, so the first client to see a promotion notes it.
-- ARGV: marks, "1" at a handshake or "0" at a ping.
-- Answers {run_id, its clock in ms, that age in ms or a negated PROMOTION_ constant,
--          1 if it has fence marks, 1 if it is known to have no append-only file}.
--#include info

local notes, is_handshake = ARGV[1] .. STATE_SUFFIX, ARGV[2] == '1'
local run_id = server:match('\nrun_id:(%w+)') or ''

-- It changes with each time as a replica, and is nil if there is no trace of one.
local trace = info('stats'):match('\ntotal_net_repl_input_bytes:(%d+)')
    or info('replication'):match('\nmaster_replid2:(%x+)')
trace = trace and trace:find('[^0]') and trace

-- A replica that never reached its primary has no trace, but a command has promoted it.
local commands = is_handshake and info('commandstats') or ''
local was_replica = trace or commands:find('cmdstat_replicaof:') or commands:find('cmdstat_slaveof:')

---@return integer
local function promotion_age_ms()
    local note = (was_replica or is_handshake) and redis.pcall('HMGET', notes, 'promoted')[1] or ''
    local noted_id, noted_trace, noted_ms = note:match('^(%w*) (%x*) (%d+)$')
    if now_ms and noted_id == run_id and noted_trace == (trace or noted_trace) then
        return math.max(now_ms - noted_ms, 0)
    elseif not was_replica then
        return -PROMOTION_NONE
    end
    note = now_ms and run_id .. ' ' .. (trace or '') .. ' ' .. now_ms
    return note and tonumber(redis.pcall('HSET', notes, 'promoted', note)) and 0 or -PROMOTION_UNNOTED
end

return {run_id, now_ms or '', promotion_age_ms(),
        is_handshake and redis.pcall('EXISTS', ARGV[1]) == 1 and 1 or 0,
        is_handshake and info('persistence'):find('\naof_enabled:0') and 1 or 0}
