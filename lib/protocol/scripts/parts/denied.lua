-- Whether a reply is an ACL's refusal, which each version words in its own way inside a script.
---@param reply any
---@return integer?
local function is_denied(reply)
    local text = type(reply) == 'table' and reply.err or ''
    return text:find('NOPERM') or text:find('The user executing') or text:find('ACL failure')
end
