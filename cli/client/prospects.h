/* Whether a wait for a lock can ever end, on the nodes as they are set up. */
#pragma once

#include <redlock/redlock.h>

struct prospects {
    bool waits_for_ever;
    bool has_worked; /* a quorum has answered for this lock */
    struct {
        redlock_cause cause;
        int64_t since_ms;
    } nodes[REDLOCK_NODES_MAX];
};

/* Call it now and then, while the lock is awaited. */
bool is_hopeless(struct prospects *prospects, redlock_client *client, const redlock_lock *lock);
