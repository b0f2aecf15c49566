/* One of K slots, each of which is the plain lock NAME#0 to NAME#K-1. A count on each node would
 * admit too many, since holders can have different majorities.
 *
 * A caller tries a slot at random. If that is taken, it looks for those that are free, and tries
 * each. Callers that must wait queue for the *gate*, another plain lock, and only its holder looks
 * for a slot. Whoever gives a slot up *rings* that holder. A caller that may wait reads the gate as
 * it makes its first try, and gives the slot back if others were there before it. */
#pragma once

#include "lock/handle.h"

/* A client's semaphores that hold their gate. */
struct gates {
    void *holders; /* a tsearch tree, by the gate's key */
};

/* A slot's name is this much longer than its semaphore's, at most. */
enum { SLOT_SUFFIX_MAX = sizeof "#1023" - 1 };

/* NULL without memory. */
redlock_lock *semaphore_acquire(const struct lock_request *request, struct span name,
                                struct gates *gates);

/* Takes any message from a node, and acts on a ring. */
void gates_hear(struct gates *gates, uint32_t node, struct span message);

/* We have begun to hear a node's rings, and may have missed some. */
void gates_listening(struct gates *gates);
