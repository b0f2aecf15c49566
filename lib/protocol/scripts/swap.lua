-- Adopts each lock, or undoes that.
-- ARGV: {key, token, ttl, old token, other old token}...  Answers as `swap` does.
--#include each
--#include swap

return each(1, 5, swap)
