/* A holder comes back to a node that may have lost its key, and carries its vote across that birth.
 *
 * A *backer* is a node that counted for the lease that is now running. While that lease is valid, a
 * backer counts for a renewal however young it is, if the key has stayed or was back before the
 * node reached the least guard. Nobody else can have counted the node in between. */
#pragma once

#include "lock/lock.h"

/* The lock's round, which began at `start_ns`, has given it the lease that is now running. */
void restoring_note_lease(struct lock *lock, int64_t start_ns);

/* A yes to that round may come after it was won. */
void restoring_note_vote(struct lock *lock, uint32_t node);

void restoring_note_births(struct lock *lock, nodeset nodes);

/* The TTL of a key that is to outlast the lease, also on a clock that runs fast. */
uint32_t restoring_ttl_ms(const struct lock *lock, int64_t now_ns);

/* Puts the key back where that is due, and returns when it next has to. */
int64_t restoring_decide(struct lock *lock, int64_t now_ns);
void restoring_answered(struct lock *lock, uint32_t node, const struct answer *answer);

/* The backers that may vote in a round that starts now. */
static inline nodeset restoring_carried(const struct lock *lock) {
    return lock->holding.restoring.backers & ~lock->holding.restoring.unanswered;
}

/* The backers whose lack of the key says nothing yet. */
static inline nodeset restoring_awaited(const struct lock *lock) {
    const struct restoring *restoring = &lock->holding.restoring;
    return restoring->backers & (restoring->due | restoring->sent | ROUND(lock)->nodes->reborn);
}
