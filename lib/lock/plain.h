/* The plain kind of lock, for a writer or a reader. It passes each step to the file of the lock's
 * state. */
#pragma once

#include "lock/lock.h"

/* NULL without memory. */
redlock_lock *plain_acquire(const struct lock_request *request, struct span name);
