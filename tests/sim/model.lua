-- As much of a Redis server as the library uses. EVAL runs the scripts that the client sends.
-- The host calls `execute` and `leftover`, and provides `publish` and `complain`.

local nodes, compiled = {}, {}
local node, now_ms
local OK = {ok = 'OK'}
collectgarbage('setpause', 400)

function boot(id, run_id, at_ms)
    nodes[id] = {id = id, run_id = run_id, booted_ms = at_ms, values = {}, expiries = {}, denied = {}}
end

function deny(id, command)
    nodes[id].denied[command] = true
end

local function get(key)
    local expiry = node.expiries[key]
    if expiry and now_ms > expiry then
        node.values[key], node.expiries[key] = nil, nil
    end
    return node.values[key]
end

local function delete(key)
    local existed = get(key) and 1 or 0
    node.values[key], node.expiries[key] = nil, nil
    return existed
end

local touched = {}
local function table_at(key)
    node.values[key] = get(key) or {}
    touched[key] = true
    return node.values[key]
end

local commands = {}

local hello = {'mode', 'standalone', 'role', 'master'}
function commands.HELLO() return hello end

function commands.INFO()
    local uptime = math.floor(now_ms / 1000) - math.floor(node.booted_ms / 1000)
    return ('#\r\nrun_id:%d\r\nuptime_in_seconds:%d\r\n'):format(node.run_id, uptime)
end

function commands.PING() return {ok = 'PONG'} end
function commands.CLIENT() return OK end
function commands.SUBSCRIBE(channel) return {'subscribe', channel, 1} end
function commands.PUBLISH(channel, message) return publish(node.id, channel, message) end
function commands.GET(key) return get(key) or false end
function commands.HGET(key, field) return (get(key) or {})[field] or false end

function commands.HMGET(key, ...)
    local values = {...}
    for i, field in ipairs(values) do values[i] = commands.HGET(key, field) end
    return values
end

function commands.HSET(key, ...)
    local hash, words = table_at(key), {...}
    for i = 1, #words, 2 do hash[words[i]] = words[i + 1] end
    return 0
end

function commands.SET(key, value, nx, px, ttl)
    assert(nx == 'NX' and px == 'PX' and tonumber(ttl) > 0, 'a SET that is not NX PX')
    if get(key) then return false end
    node.values[key], node.expiries[key] = value, now_ms + ttl
    return OK
end

function commands.MGET(...)
    local values = {...}
    for i, key in ipairs(values) do values[i] = get(key) or false end
    return values
end

local function count_keys(predicate)
    return function(...)
        local count = 0
        for _, key in ipairs({...}) do count = count + predicate(key) end
        return count
    end
end
commands.DEL = count_keys(delete)
commands.EXISTS = count_keys(function(key) return get(key) and 1 or 0 end)

function commands.PTTL(key)
    return not get(key) and -2 or node.expiries[key] and node.expiries[key] - now_ms or -1
end

function commands.PEXPIRE(key, ttl)
    if not get(key) then return 0 end
    node.expiries[key] = now_ms + ttl
    return 1
end

function commands.ZADD(key, ...)
    local set, words = table_at(key), {...}
    local only_greater = words[1] == 'GT'
    for i = only_greater and 2 or 1, #words, 2 do
        local score, member = tonumber(words[i]), words[i + 1]
        set[member] = only_greater and math.max(score, set[member] or score) or score
    end
    return 0
end

function commands.ZREM(key, ...)
    local set = get(key) or {}
    for _, member in ipairs({...}) do set[member] = nil end
    if not next(set) then delete(key) end
    return 0
end

function commands.ZRANGE(key, from, to, with_scores)
    assert(from == to and (from == '0' or from == '-1'), 'a ZRANGE of more than one end')
    local set, best = get(key) or {}, nil
    for member, score in pairs(set) do
        if not best or (score < set[best] or score == set[best] and member < best) == (from == '0') then
            best = member
        end
    end
    return {best, best and with_scores and ('%d'):format(set[best])}
end

local function run(name, ...)
    if node.denied[name] then return {err = 'NOPERM denied in the model'} end
    return assert(commands[name], name)(...)
end

local sandbox = setmetatable({redis = {pcall = run, acl_check_cmd = function() end}},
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

function commands.EVAL(source, _, ...)
    compiled[source] = compiled[source] or setfenv(assert(loadstring(source, 'script')), sandbox)
    rawset(sandbox, 'ARGV', {...})
    return compiled[source]()
end

-- Turning a length into text is slow enough to be worth remembering.
local digits = setmetatable({}, {__index = function(known, length)
    known[length] = tostring(length)
    return known[length]
end})

local function encode(value)
    if type(value) == 'string' then return '$' .. digits[#value] .. '\r\n' .. value .. '\r\n' end
    if type(value) == 'number' then return (':%d\r\n'):format(value) end
    if not value then return '$-1\r\n' end
    if value.ok or value.err then return (value.ok and '+' or '-') .. (value.ok or value.err) .. '\r\n' end
    local text = '*' .. digits[#value] .. '\r\n'
    for _, element in ipairs(value) do text = text .. encode(element) end
    return text
end

function execute(id, at_ms, ...)
    node, now_ms = nodes[id], at_ms
    local reply = encode(run(...))
    for key in pairs(touched) do
        touched[key] = nil
        if get(key) and not node.expiries[key] and not key:find('redlock:fences$') then
            complain(key .. ' has no expiry')
        end
    end
    return reply
end

-- Any key but the fence marks.
function leftover(id, at_ms)
    node, now_ms = nodes[id], at_ms
    for key in pairs(node.values) do
        if not key:find('redlock:fences$') and get(key) then return key end
    end
end
