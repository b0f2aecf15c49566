-- Reads the ledger, the notes and INFO, and writes as asked. KEYS: the ledger, the witness, the notes.
-- See struct health_request for ARGV, and the enum in health.c for the answer.
--#include info
--#include ledger
--#include lists
--#include sweep
--#include ttls
--#include witness

local ledger, witness, notes = unpack(KEYS)
local nonce, replaced_nonce, age_ms, subject, drops_witness, peers, list, confirmed, copier, reads = unpack(ARGV)
local now_ms, now_us = read_clock()
local record, ttls, known_peers, copier_note, sweep_note, witness_note =
    unpack(redis.call('HMGET', ledger, 'birth', 'ttls', 'peers', 'copier', 'sweep', 'witness'))

-- Redis keeps a small hash as a list, and searches it for each field, unless a value is over 64 bytes.
local about = 'the ledger of redlock: its fence marks, and what shows that no lock was lost. Do not delete'

local function write_record()
    local old_nonce = (record or ''):match('^[1-9]%d* ')
    if not old_nonce or tonumber(old_nonce) >= 2 ^ 32 then
        record = nonce .. ' '
    elseif old_nonce == replaced_nonce .. ' ' then
        record = ('%s %.0f %.0f %s'):format(nonce, now_ms, math.max(now_ms - age_ms, 0), subject)
        if drops_witness == '1' then
            redis.call('DEL', witness)
            redis.call('HDEL', ledger, 'witness')
            witness_note = false
        end
    else
        return
    end
    redis.call('HSET', ledger, 'birth', record, 'about', about)
end

-- The first client that offers gets the job, and keeps it for as long as it comes back.
-- The note is "NONCE " once the marks are there, and before that "NONCE COPIER TIME".
---@return boolean
local function elects_copier()
    local birth = record:match('^%d+ ')
    local their_birth, them, then_ms = (copier_note or ''):match('^(%d+ )(%S+) (%d+)$')
    if copier_note == birth or (their_birth == birth and them ~= copier and math.abs(then_ms - now_ms) < COPIER_MS) then
        return false
    end
    return tonumber(redis.pcall('HSET', ledger, 'copier', ('%s%s %.0f'):format(birth, copier, now_ms))) ~= nil
end

-- This comes after the record, so that it shows whatever has happened since that was written.
---@return string?
local function read_info()
    local lines = read_lines(reads ~= '0', reads ~= '0')
    if not lines or reads == '0' then
        return lines
    end
    lines = lines .. pick('server', 'run_id:', 'uptime_in_seconds:') .. pick('memory', 'maxmemory:', 'maxmemory_policy:')
    if reads == '2' or record:find('^%d+ $') then
        lines = lines .. pick('commandstats', 'cmdstat_hmget:', 'cmdstat_set:', 'cmdstat_pexpire:', 'cmdstat_replicaof:',
                              'cmdstat_slaveof:', 'cmdstat_config:', 'cmdstat_config|resetstat:', 'cmdstat_flushall:',
                              'cmdstat_flushdb:')
    end
    return lines
end

allow_writes(ledger)
write_record()
if peers ~= '' and tonumber(redis.pcall('HSET', ledger, 'peers', peers)) then
    known_peers = peers
end
local lists = read_lists(notes, list, tonumber(confirmed), now_ms, ledger)
local keeps_copies = copies_flag(record) == '1'
return {now_us, record, shows_witness(ledger, witness, witness_note, now_ms) and 1 or 0, read_info() or false,
        tonumber(redis.call('HMGET', ledger, 'news')[1]) or 0, math.min((live_ttls(ttls, now_ms)[1] or {ttl_ms = 0}).ttl_ms, 2 ^ 32 - 1),
        known_peers or '', lists, copier ~= '' and elects_copier() and 1 or 0, keeps_copies and sweep(ledger, sweep_note, now_ms) and 1 or 0}
