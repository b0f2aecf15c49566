/* After a round of extension has been won, the key and its fence mark are put back on the nodes
 * that lack them. Those count from the next round on. */
#pragma once

#include "lock/lock.h"

/* Sends the heals that are due, and returns when more will be. */
int64_t healing_decide(struct lock *lock, int64_t now_ns);
void healing_answered(struct lock *lock, uint32_t node, const struct answer *answer);
