--#include digest
--#include label

-- The owners of a shared key's readers, as many as fit, and when the earliest of those came.
---@param readers string[]
---@return string?, string
local function owners(readers)
    local earliest, known, names = nil, {}, {}
    for _, reader in ipairs(readers) do
        local since, _, _, owner = label(reader)
        earliest = since and (not earliest or tonumber(since) < tonumber(earliest)) and since or earliest
        owner = owner or '(no owner)'
        names[#names + 1], known[owner] = not known[owner] and owner or nil, true
    end
    table.sort(names)
    return earliest, earliest and table.concat(names, ', ') or ''
end

-- Who has a key with this value and this much time left.
---@param key string
---@param value string
---@param left_ms integer
---@return table
local function holder(key, value, left_ms)
    local verdict, inner, sealed = unwrap(value)
    local since, slots, names, owner = label(inner)
    local readers = {}
    if inner == SHARED_VALUE then
        local set = key .. STATE_SUFFIX
        local last = redis.pcall('ZRANGE', set, '-1', '-1', 'WITHSCORES')[2] or 0
        readers = redis.pcall('ZRANGE', set, ('%.0f'):format(last - left_ms), '+inf', 'BYSCORE', 'LIMIT', '0', '1000')
        since, owner = owners(readers)
    end
    local is_token = verdict ~= REDLOCK_VERDICT_RESTING and (since or #inner == TOKEN_LENGTH)
    local token = is_token and inner:sub(1, TOKEN_LENGTH) or nil
    return {verdict = verdict, digest = tonumber(sealed) or digest(token or value), token = token or '',
            since = tonumber(since) or 0, slots = tonumber(slots) or 0, names = tonumber(names) or 0,
            readers = #readers, owner = owner or ''}
end
