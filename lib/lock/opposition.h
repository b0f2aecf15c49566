/* Two setups let a quorum grant a lock that another still holds, and in both some other node has
 * that holder's key:
 *
 * - The quorum needs a young node. Its guard is our TTL, and it may have forgotten a longer lock.
 * - Another client's node list may have a quorum that does not meet ours.
 *
 * Such a quorum must be *unopposed*: no node that answers may have another's lock. */
#pragma once

#include "lock/lock.h"

enum opposition { OPPOSITION_NONE, OPPOSITION_OPEN, OPPOSITION_FOUND };

/* Takes a refusal of the attempt. */
void opposition_note(struct lock *lock, uint32_t node, const struct answer *answer);

/* For an attempt whose first round is running. While it is open, `look_ns` says when to ask again.
 * It finds none for an attempt that has no quorum. */
enum opposition opposition_judge(struct lock *lock, int64_t now_ns);
void opposition_answered(struct lock *lock, uint32_t node, const struct answer *answer);
