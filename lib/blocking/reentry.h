/* Which thread holds which re-entrant lock, and how many times. All of this needs the mutex. */
#pragma once

#include "blocking/handle.h"

/* Sets `*lock` if this thread has the name already and may enter again, and else leaves it alone.
 */
redlock_status reentry_find(redlock_blocking *client, struct span name,
                            const redlock_options *options, redlock_blocking_lock **lock,
                            redlock_error *error);

/* For a lock that this thread is about to take. False without memory. */
bool reentry_begin(redlock_blocking_lock *lock, struct span name, const redlock_options *options);

/* Returns whether an outer entry remains. Takes any lock. */
bool reentry_leave(redlock_blocking_lock *lock);
