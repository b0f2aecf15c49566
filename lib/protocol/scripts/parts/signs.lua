-- For each of a semaphore's slots up to the last that is free: "1" if it is, and "0" if not.
---@param pool string "KEY#K:redlock:state"
---@param count string
---@return string
local function signs(pool, count)
    local stem, keys, last = pool:match('^.*#'), {}, 0
    for slot = 1, count do
        keys[slot] = stem .. slot - 1
    end
    local values = count == '0' and keys or redis.call('MGET', unpack(keys))
    for slot = 1, #values do
        values[slot], last = values[slot] and '0' or '1', values[slot] and last or slot
    end
    return table.concat(values, '', 1, last)
end
