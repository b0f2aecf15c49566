--#include digest
--#include ledger

-- The ledger of clients with no prefix lists the other ledgers, each with the first nonce that it had there.
-- Adds one if it is new and there is room, and returns the nonce that is listed for it, or "0".
---@param common string
---@param ledger string
---@param nonce string
---@return string
local function enlist(common, ledger, nonce)
    local listed, start = redis.call('HMGET', common, 'ledgers')[1] or ' ', ('%d:'):format(digest(ledger))
    local first_nonce = listed:match(' ' .. start .. '(%d+)')
    if first_nonce or select(2, listed:gsub(':', ':')) >= LEDGERS_MAX then
        return first_nonce or '0'
    end
    allow_writes(common)
    redis.call('HSET', common, 'ledgers', listed .. start .. nonce .. ' ')
    return nonce
end

-- For the search of `init`, whose word covers the record that it has found, and none that replaces it.
---@param common string
---@param ledger string
local function enlist_as_found(common, ledger)
    local nonce = (redis.call('HMGET', ledger, 'birth')[1] or ''):match('^(%d+) %d') or '0'
    if enlist(common, ledger, nonce) ~= nonce then
        local start = (' %d:'):format(digest(ledger))
        allow_writes(common)
        redis.call('HSET', common, 'ledgers', (redis.call('HMGET', common, 'ledgers')[1]:gsub(start .. '%d+', start .. nonce)))
    end
end
