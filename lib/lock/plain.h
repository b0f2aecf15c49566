/* The plain, exclusive kind of lock. It passes each step to the file of the lock's state. */
#pragma once

#include "lock/lock.h"

/* The options have been checked, and their defaults filled in. NULL without memory. */
redlock_lock *plain_acquire(struct locks *locks, struct span prefix, struct span name,
                            const redlock_options *options, redlock_event_cb on_event, void *data,
                            int64_t now_ns);
