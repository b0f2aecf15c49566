-- As much of a Redis server as the library uses. EVAL runs the scripts that the client sends.
-- The host calls the global functions, and provides `publish`, `sha1hex` and `complain`.
-- tests/integration/test_model.c compares it with the real thing.

local nodes, compiled = {}, {}
local node, now_ms
local OK = {ok = 'OK'}
local WRONGTYPE = {err = 'WRONGTYPE Operation against a key holding the wrong kind of value'}
local NOTES = 'redlock:fences:redlock:state'
collectgarbage('setpause', 800)
collectgarbage('setstepmul', 800)

-- Turning a number into text is slow enough to be worth remembering.
local digits = setmetatable({}, {__index = function(known, number)
    known[number] = tostring(number)
    return known[number]
end})

function boot(id, run_id, at_ms)
    nodes[id] = {id = id, run_id = run_id, booted_ms = at_ms, keys = {}, denied = {}, replicated = 0}
end

-- It has been a replica, and had received nothing but the notes. With a run_id, it is another server.
function promote(id, run_id)
    local old = nodes[id]
    old.run_id, old.replicated = run_id or old.run_id, old.replicated + 1
    old.keys = {[NOTES] = old.keys[NOTES]}
end

function deny(id, command, denied)
    nodes[id].denied[command] = denied
end

-- An entry is {type, value, expiry}. A hash's or a sorted set's value is a table.
local function find(key)
    local entry = node.keys[key]
    if entry and entry.expiry and now_ms > entry.expiry then
        node.keys[key], entry = nil, nil
    end
    return entry
end

local function string_at(key)
    local entry = find(key)
    return entry and entry.type == 'string' and entry.value or false
end

local written = {}

-- Every other node is older.
local function has_redis_7()
    return node.id % 2 == 0
end

-- Makes a command on one hash or sorted set, which exists only while it has members.
local function on(type, command)
    return function(key, ...)
        local entry = find(key) or {type = type, value = {}}
        if entry.type ~= type then return WRONGTYPE end
        local reply = command(entry.value, ...)
        node.keys[key], written[key] = next(entry.value) and entry, true
        return reply
    end
end

local function map(step)
    return function(...)
        local values = {...}
        for i = 1, #values do values[i] = step(values[i]) end
        return values
    end
end

local function count(predicate)
    return function(...)
        local total = 0
        for _, word in ipairs({...}) do total = total + (predicate(word) and 1 or 0) end
        return total
    end
end

local function size(members)
    local total = 0
    for _ in pairs(members) do total = total + 1 end
    return total
end

local commands = {}

local hello = {'mode', 'standalone', 'role', 'master'}
function commands.HELLO() return hello end

function commands.INFO(section)
    local uptime = math.floor(now_ms / 1000) - math.floor(node.booted_ms / 1000)
    if section == 'server' then
        return ('#\r\nrun_id:%d\r\nserver_time_usec:%d000\r\nuptime_in_seconds:%d\r\n'):format(node.run_id, now_ms, uptime)
    end
    return section == 'stats' and ('#\r\ntotal_net_repl_input_bytes:%d\r\n'):format(node.replicated) or ''
end

function commands.CONFIG() return {} end
function commands.PING() return {ok = 'PONG'} end
function commands.CLIENT() return OK end
function commands.SUBSCRIBE(channel) return {'subscribe', channel, 1} end
function commands.PUBLISH(channel, message) return publish(node.id, channel, message) end
function commands.GET(key) return string_at(key) or find(key) and WRONGTYPE or false end
function commands.STRLEN(key) return not string_at(key) and find(key) and WRONGTYPE or #(string_at(key) or '') end
commands.MGET = map(string_at)
commands.EXISTS = count(find)

commands.DEL = count(function(key)
    local entry = find(key)
    node.keys[key] = nil
    return entry
end)

function commands.SET(key, value, ...)
    local options, entry = {...}, {type = 'string', value = value}
    for i, option in ipairs(options) do
        if option == 'NX' and find(key) then return false end
        if option == 'KEEPTTL' then entry.expiry = find(key) and find(key).expiry end
        if option == 'PX' then entry.expiry = now_ms + options[i + 1] end
    end
    assert(not entry.expiry or entry.expiry > now_ms or options[1] == 'KEEPTTL', 'an expiry that is not positive')
    node.keys[key], written[key] = entry, true
    return OK
end

function commands.PTTL(key)
    local entry = find(key)
    return not entry and -2 or entry.expiry and entry.expiry - now_ms or -1
end

function commands.PEXPIRE(key, ttl, option)
    local entry = find(key)
    assert(not option or has_redis_7(), 'an option that this version lacks')
    if not entry or option == 'GT' and now_ms + ttl <= (entry.expiry or math.huge) then return 0 end
    entry.expiry = now_ms + ttl
    return 1
end

local function live_keys()
    local keys = {}
    for key in pairs(node.keys) do keys[#keys + 1] = find(key) and key end
    table.sort(keys)
    return keys
end

function commands.DBSIZE() return #live_keys() end

-- One page has them all.
function commands.SCAN(_, _, pattern, _, _, _, type)
    local start, keys = assert(pattern:match('^([^*?[\\]*)%*$'), 'a pattern that is no prefix'), {}
    for _, key in ipairs(live_keys()) do
        if key:sub(1, #start) == start and find(key).type == type then keys[#keys + 1] = key end
    end
    return {'0', keys}
end

commands.HLEN = on('hash', size)
commands.HGET = on('hash', function(hash, field) return hash[field] or false end)

commands.HMGET = on('hash', function(hash, ...)
    local values = {...}
    for i = 1, #values do values[i] = hash[values[i]] or false end
    return values
end)

commands.HSET = on('hash', function(hash, ...)
    local words, added = {...}, 0
    for i = 1, #words, 2 do
        added = added + (hash[words[i]] and 0 or 1)
        hash[words[i]] = words[i + 1]
    end
    return added
end)

commands.ZCARD = on('zset', size)

commands.ZADD = on('zset', function(set, ...)
    local words, added = {...}, 0
    local only_greater = words[1] == 'GT'
    for i = only_greater and 2 or 1, #words, 2 do
        local score, member = tonumber(words[i]), words[i + 1]
        added = added + (set[member] and 0 or 1)
        set[member] = only_greater and math.max(score, set[member] or score) or score
    end
    return added
end)

commands.ZREM = on('zset', function(set, ...)
    return count(function(member)
        local score = set[member]
        set[member] = nil
        return score
    end)(...)
end)

commands.ZRANGE = on('zset', function(set, from, to, how, _, _, limit)
    local members, reply = {}, {}
    for member in pairs(set) do members[#members + 1] = member end
    table.sort(members, function(a, b) return set[a] < set[b] or set[a] == set[b] and a < b end)
    if how == 'BYSCORE' then
        local bounds = {['-inf'] = -math.huge, ['+inf'] = math.huge}
        local least, most = bounds[from] or tonumber(from), bounds[to] or tonumber(to) or to:sub(2) - 1
        for _, member in ipairs(members) do
            if set[member] >= least and set[member] <= most and #reply < (tonumber(limit) or math.huge) then
                reply[#reply + 1] = member
            end
        end
        return reply
    end
    local function place(index) return index + (tonumber(index) < 0 and #members or 0) + 1 end
    for i = math.max(place(from), 1), math.min(place(to), #members) do
        reply[#reply + 1] = members[i]
        reply[#reply + 1] = how and ('%d'):format(set[members[i]])
    end
    return reply
end)

local function run(name, ...)
    if node.denied[name] then return {err = 'NOPERM denied in the model'} end
    return assert(commands[name], name)(...)
end

local sandbox = setmetatable({redis = {pcall = run, sha1hex = sha1hex, acl_check_cmd = function() end}},
                             {__index = _G, __newindex = function(_, name) error('global ' .. name) end})

function sandbox.redis.call(...)
    local reply = run(...)
    if type(reply) == 'table' and reply.err then error(reply) end
    return reply
end

-- The scripts catch errors, which would hide their own bugs and the model's assertions.
rawset(sandbox, 'pcall', function(...)
    local ok, result = pcall(...)
    if not ok and type(result) == 'string' then complain(result) end
    return ok, result
end)

rawset(sandbox, 'tostring', function(value) return digits[value] end)

function commands.EVAL(source, _, ...)
    compiled[source] = compiled[source] or setfenv(assert(loadstring(source, 'script')), sandbox)
    rawset(sandbox, 'ARGV', {...})
    sandbox.redis.REDIS_VERSION = has_redis_7() and '7.0.0' or nil
    return compiled[source]()
end

local function encode(value)
    if type(value) == 'string' then return '$' .. digits[#value] .. '\r\n' .. value .. '\r\n' end
    if type(value) == 'number' then return (':%d\r\n'):format(value) end
    if not value then return '$-1\r\n' end
    if value.ok or value.err then return (value.ok and '+' or '-') .. (value.ok or value.err) .. '\r\n' end
    local text = '*' .. digits[#value] .. '\r\n'
    for i = 1, #value do text = text .. encode(value[i]) end
    return text
end

local function is_for_good(key)
    return key:find('redlock:fences$') or key == NOTES
end

-- A test's own command, which may do anything.
function execute(id, at_ms, ...)
    node, now_ms, written = nodes[id], at_ms, {}
    return encode(run(...))
end

-- A client's command.
function serve(id, at_ms, ...)
    local reply = execute(id, at_ms, ...)
    for key in pairs(written) do
        if find(key) and not find(key).expiry and not is_for_good(key) then
            complain(key .. ' has no expiry')
        end
    end
    return reply
end

-- A key's string, the last millisecond in which it lives, and its fence mark.
function look(id, at_ms, key, slot)
    node, now_ms = nodes[id], at_ms
    local entry, marks = find(key), find('redlock:fences')
    return string_at(key) or '', entry and entry.expiry or 0, marks and marks.value[digits[slot]] or '0'
end

-- The last millisecond for which a reader is in its key's set, or 0.
function reader_until(id, at_ms, key, token)
    node, now_ms = nodes[id], at_ms
    local entry, set, highest, own = find(key), find(key .. ':redlock:state'), 0, nil
    for reader, score in pairs(set and set.value or {}) do
        highest, own = math.max(highest, score), reader:sub(1, #token) == token and score or own
    end
    return own and math.min(entry.expiry - (highest - own), set.expiry) or 0
end

-- Any key that should have gone in the end.
function leftover(id, at_ms)
    node, now_ms = nodes[id], at_ms
    for _, key in ipairs(live_keys()) do
        if not is_for_good(key) then return key end
    end
end
