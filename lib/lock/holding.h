/* Keeping a lock: extension, renewal, healing, and the warnings and the loss at its end. */
#pragma once

#include "lock/lock.h"

void holding_begin(struct lock *lock, uint64_t fence, int64_t valid_until_ns);
void holding_start_round(struct lock *lock, int64_t now_ns);
int64_t holding_decide(struct lock *lock, int64_t now_ns);

/* Takes a lock in any state, and refuses one that is not held. */
redlock_status holding_extend(struct lock *lock, uint32_t ttl_ms, int64_t now_ns,
                              redlock_error *error);
