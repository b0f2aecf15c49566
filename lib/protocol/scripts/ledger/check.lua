-- Shows whether the votes before it count. KEYS: the ledger, the witness.  ARGV: an enum info_depth.
-- Answers {the time in microseconds, the birth record, 1 if release 1.2 is about, the lines of INFO or nil}.
--#include info
--#include ledger
--#include witness

local reading, now_ms, now_us = tonumber(ARGV[1]), read_clock()
local record, witness_note = unpack(redis.call('HMGET', KEYS[1], 'birth', 'witness'))
local keeps_copies = copies_flag(record)

-- Without copies, any eviction matters. With them, only one beside release 1.2 does.
local is_beside_old = keeps_copies ~= '0' and shows_witness(KEYS[1], KEYS[2], witness_note, now_ms)
local needs_evictions = reading >= READS_EVICTIONS and (keeps_copies ~= '1' or is_beside_old)
return {now_us, record or '', is_beside_old and 1 or 0, read_lines(needs_evictions, reading == READS_REPLICATION) or false}
