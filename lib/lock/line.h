/* A client's waiters for one key form a line, and only the first of them talks to the nodes, but
 * for readers that go in together. */
#pragma once

#include "lock/lock.h"

/* Returns the first in the line, which may be this lock. NULL without memory. */
struct lock *line_join(struct lock *lock);

/* Returns the lock that has become the first by this, if any. */
struct lock *line_leave(struct lock *lock);

/* NULL if nobody waits for the key. */
struct lock *line_first(const struct locks *locks, struct span key);

/* The line is a ring: the last comes before the first. */
struct lock *line_previous(const struct lock *lock);
struct lock *line_next(const struct lock *lock);
