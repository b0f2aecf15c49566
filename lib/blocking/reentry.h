/* Which thread holds which re-entrant lock, and how many times. All of this needs the mutex. */
#pragma once

#include "blocking/handle.h"

/* Sets `*lock` if this thread has the name already and may enter again, and else leaves it alone.
 */
redlock_status reentry_find(redlock_blocking *client, struct span name,
                            const redlock_options *options, redlock_blocking_lock **lock,
                            redlock_error *error);

/* The TTL by which a lock must be extended for an entry that asks for `ttl_ms`, or 0 if it will
 * last that long as it is. */
uint64_t reentry_extension_ms(const redlock_blocking_lock *lock, uint64_t ttl_ms);

/* For a lock that this thread is about to take. False without memory. */
bool reentry_begin(redlock_blocking_lock *lock, struct span name, const redlock_options *options);

/* Whether a release would leave an outer entry. Takes any lock, as reentry_end does. */
bool reentry_is_inner(const redlock_blocking_lock *lock);

/* False for an entry whose detach would be refused, and which therefore has to stay. */
bool reentry_may_detach(const redlock_blocking_lock *lock);

/* Takes any lock. */
void reentry_become_reader(redlock_blocking_lock *lock);

/* These leave an inner entry, and the outermost. */
void reentry_leave(redlock_blocking_lock *lock);
void reentry_end(redlock_blocking_lock *lock);
