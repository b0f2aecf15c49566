/* Handing a held lock on. Within its validity, its token is swapped for one that is never set or
 * healed. So a node that has confirmed the swap, and still has that token, has had the lock all
 * along. */
#pragma once

#include "lock/lock.h"

/* On REDLOCK_OK the owner has given the handle up. */
redlock_status detaching_begin(struct lock *lock, const struct keyspace *keyspace,
                               redlock_receipt_cb on_receipt, int64_t now_ns, redlock_error *error);
void detaching_start_round(struct lock *lock, int64_t now_ns, uint64_t wall_us);
int64_t detaching_decide(struct lock *lock, int64_t now_ns);
