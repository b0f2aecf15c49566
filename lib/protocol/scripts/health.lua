-- Reads the witness and the notes, and writes them as asked. See struct health_request for ARGV.
-- The keys are there too, since they are not declared where the ACL denies one.
-- Answers {the witness, or 0 if it is denied; its time left; the witness of clients with no prefix; the note of
--          a promotion; "DIGEST SIZE CONFIRMED TIME " for each node list; 1 if the caller is to copy the marks}.
--#include denied

local key, nonce, full_ttl, replaced_nonce, new_value, new_ttl, reads_common, notes, list, confirmed, now_ms, copier =
    unpack(ARGV)

-- As redis.pcall, but from Redis 7 on a denial does not fill the ACL's log.
---@param ... string
---@return any
local function try(...)
    local is_known, is_allowed = pcall(redis.acl_check_cmd, ...)
    if is_known and is_allowed == false then
        return {err = 'NOPERM'}
    end
    return redis.pcall(...)
end

---@param value string
---@param ... string options of SET
---@return any
local function put_witness(value, ...)
    -- A full node refuses SET as a script's first write, and this key never exists.
    try('DEL', key .. QUEUE_SUFFIX)
    return try('SET', key, value, ...)
end

---@return string|integer its value, which is "" if it is missing, or 0 if it is denied
---@return integer its time left
local function witness()
    local found = try('MGET', key)
    local value, written = found[1] or '', nil
    local old_nonce = value:match('^[1-9]%d* ')
    if not old_nonce then
        written = found.err and found or put_witness(nonce .. ' ', 'PX', full_ttl)
    elseif old_nonce == replaced_nonce .. ' ' and old_nonce == new_value:match('^%d+ ') then
        written = put_witness(new_value, 'KEEPTTL')
    elseif old_nonce == replaced_nonce .. ' ' then
        written = put_witness(new_value, 'PX', new_ttl)
    end
    local left_ms = try('PTTL', key)
    if is_denied(written) or is_denied(left_ms) then
        return 0, 0
    end
    return written and try('MGET', key)[1] or value, tonumber(left_ms) or 0
end

-- Notes our list in its own place, or else in the one that has gone unused for longest.
---@param found table the notes, with those of the lists first
local function note_list(found)
    local place, place_ms, old_confirmed = nil, math.huge, 0
    for i = 1, LISTS_MAX do
        local their_list, their_confirmed, noted_ms = (found[i] or ''):match('^(%d+ %d+) (%d+) (%d+)$')
        noted_ms = tonumber(noted_ms) or -1
        if their_list == list then
            if tonumber(confirmed) <= tonumber(their_confirmed) and now_ms - noted_ms < NOTE_MS then
                return
            end
            place, old_confirmed = i, tonumber(their_confirmed)
            break
        elseif noted_ms < place_ms then
            place, place_ms = i, noted_ms
        end
    end
    local note = ('%s %d %s'):format(list, math.max(tonumber(confirmed), old_confirmed), now_ms)
    if tonumber(try('HSET', notes, 'list:' .. place - 1, note)) then
        found[place] = note
    end
end

-- The first client that offers gets the job, and keeps it for as long as it comes back.
---@param note string "NONCE " once the marks are there, and before that "NONCE COPIER TIME-LEFT"
---@param birth string "NONCE " of the witness
---@param left_ms integer of the witness, which serves as a clock
---@return boolean
local function elects_copier(note, birth, left_ms)
    local their_birth, them, then_ms = note:match('^(%d+ )(%S+) (%d+)$')
    if note == birth or (their_birth == birth and them ~= copier and math.abs(then_ms - left_ms) < COPIER_MS) then
        return false
    end
    return tonumber(try('HSET', notes, 'copier', ('%s%s %.0f'):format(birth, copier, left_ms))) ~= nil
end

local value, left_ms = witness()
local fields = {}
for i = 1, LISTS_MAX do
    fields[i] = 'list:' .. i - 1
end
fields[LISTS_MAX + 1], fields[LISTS_MAX + 2] = 'promoted', 'copier'
local found, lists = try('HMGET', notes, unpack(fields)), {}
if list ~= '' and not found.err then
    note_list(found)
end
for i = 1, LISTS_MAX do
    lists[#lists + 1] = (found[i] or ''):match('^%d+ %d+ %d+ %d+$')
end
local birth = value ~= 0 and value:match('^%d+ ')
local is_copier = copier ~= '' and birth and elects_copier(found[LISTS_MAX + 2] or '', birth, left_ms)
return {value, left_ms, reads_common == '1' and try('MGET', WITNESS_NAME)[1] or '', found[LISTS_MAX + 1] or '',
        table.concat(lists, ' ') .. ' ', is_copier and 1 or 0}
