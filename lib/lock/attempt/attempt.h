/* An attempt: one try at a quorum with a new token, and the fence that goes with it. */
#pragma once

#include "lock/core/lock.h"

void attempt_start(struct lock *lock, enum op op, enum claim claim, int64_t now_ns,
                   uint64_t wall_us);

/* Gets every answer to the first round, also those that come after it. */
void attempt_answered(struct lock *lock, uint32_t node, enum op op, const struct answer *answer);

/* REDLOCK_PENDING until the attempt is over. */
redlock_status attempt_judge(struct lock *lock, int64_t now_ns);
int64_t attempt_valid_until_ns(const struct lock *lock);

/* Takes back the token of an attempt that the owner never held. Nobody waits for the answers. */
void attempt_give_back(struct lock *lock);

/* Those are made of the following, from which a rule can make an attempt of its own. */
void attempt_begin(struct lock *lock, uint64_t token, int64_t now_ns, uint64_t wall_us);

/* Returns whether enough nodes can vote for the round to be worth sending. */
bool attempt_open_round(struct lock *lock, enum op op, nodeset barred, int64_t now_ns);
redlock_status attempt_count_votes(struct lock *lock,
                                   redlock_status (*why_lost)(const struct round *, int64_t),
                                   int64_t now_ns);
