-- A roster is a sorted set of the members' records, scored by when they expire. Above them is its heading,
-- "PARTITIONS VERSION". The key expires with that, so its score less the key's time left is the present.
--#include digest

---@param roster table
local function begin_writing(roster)
    if roster.heading then
        -- These two change nothing. But a user who is denied either must not leave the roster without its heading.
        redis.call('PEXPIRE', roster.key, ('%.0f'):format(math.max(roster.last - roster.now, 1)))
        redis.call('ZADD', roster.key, roster.last, roster.heading)
        redis.call('ZREM', roster.key, roster.heading)
        roster.heading = nil
    end
end

---@param roster table
---@param record string that has come or gone
local function note_change(roster, record)
    roster.version = digest(roster.version .. ' ' .. record)
end

---@param roster table
---@param record string
local function remove(roster, record)
    begin_writing(roster)
    redis.call('ZREM', roster.key, record)
    note_change(roster, record)
end

-- Puts the heading back, if it has been taken off.
---@param roster table
local function end_writing(roster)
    if roster.heading then
        return
    end
    local last = redis.call('ZRANGE', roster.key, '-1', '-1', 'WITHSCORES')[2]
    if not last then
        roster.partitions, roster.version = nil, 0
        return
    end
    roster.heading, roster.last = roster.partitions .. ' ' .. roster.version, ('%.0f'):format(last + 1)
    redis.call('ZADD', roster.key, roster.last, roster.heading)
    local reply = redis.pcall('PEXPIRE', roster.key, ('%.0f'):format(roster.last - roster.now))
    if reply ~= 1 then
        redis.call('DEL', roster.key)
        error(reply, 0)
    end
end

-- Records that have expired go.
---@param key string
---@return table with no `partitions` if it has no members
local function open(key)
    local last = redis.call('ZRANGE', key, '-1', '-1', 'WITHSCORES')
    local roster = {key = key, heading = last[1], last = last[2], now = 0, version = 0}
    if not roster.heading then
        return roster
    end
    roster.partitions, roster.version = roster.heading:match('^(%d%d?%d?%d?) (%d+)$')
    if not roster.partitions then
        error('the key of the members holds something else', 0)
    end
    roster.now = roster.last - redis.call('PTTL', key)
    for _, record in ipairs(redis.call('ZRANGE', key, '-inf', ('(%.0f'):format(roster.now), 'BYSCORE')) do
        remove(roster, record)
    end
    end_writing(roster)
    return roster
end

-- Removes the records of a member, but for `kept`.
---@param roster table
---@param token string
---@param kept string?
local function remove_member(roster, token, kept)
    for _, record in ipairs(redis.call('ZRANGE', roster.key, '0', '-1')) do
        if record:sub(1, TOKEN_LENGTH) == token and record ~= kept then
            remove(roster, record)
        end
    end
end

-- "VERSION ", and unless that is the one that the caller knows, each record and a NUL.
---@param roster table
---@param known string
---@return string
local function report(roster, known)
    local version = tostring(roster.version)
    if version == known or not roster.partitions then
        return version .. ' '
    end
    return version .. ' ' .. table.concat(redis.call('ZRANGE', roster.key, '0', '-2'), '\0') .. '\0'
end
