/* One of K slots, each of which is the plain lock NAME#0 to NAME#K-1. A count on each node would
 * admit too many, since holders can have different majorities.
 *
 * A caller tries a slot at random. If that is taken, it looks for those that are free, and tries
 * each. Callers that must wait stand in one queue for all slots, and whoever gives up a slot or the
 * first place *rings* the first of them. A caller that may wait reads the queue as it makes its
 * first try, and gives the slot back if others were there before it. Exclusion rests on the plain
 * locks alone. */
#pragma once

#include "lock/handle.h"

/* What a client's semaphores share. */
struct semaphores {
    void *lines;                  /* a tsearch tree of each semaphore's first local waiter */
    int64_t crowded_until_ns[64]; /* by a hash of the name: a first try would only be in the way */
};

/* A slot's name is this much longer than its semaphore's, at most. */
enum { SLOT_SUFFIX_MAX = sizeof "#1023" - 1 };

/* NULL without memory. */
redlock_lock *semaphore_acquire(const struct lock_request *request, struct span name,
                                struct semaphores *semaphores);

/* Takes any message from a node, and acts on a ring. */
void semaphores_hear(struct semaphores *semaphores, uint32_t node, struct span message);

/* We have begun to hear a node's rings, and may have missed some. */
void semaphores_listening(struct semaphores *semaphores);
