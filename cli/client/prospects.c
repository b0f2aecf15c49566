#include "client/prospects.h"

#include <string.h>

#include "base/clock.h"
#include "client/calls.h"
#include "client/login.h"

enum {
    /* Enough to try a file that has just changed. */
    PATIENCE_MS = 3000,
    /* A setup that has worked may be amid a failover, or a change of passwords. */
    LONG_PATIENCE_MS = 60000,
};

/* For how long a node may give this cause before it is written off. */
static int64_t patience_ms(const struct prospects *prospects, redlock_cause cause) {
    const int64_t usual_ms = prospects->has_worked ? LONG_PATIENCE_MS : PATIENCE_MS;
    switch (cause) {
    case REDLOCK_NODE_AUTH:
    case REDLOCK_NODE_TLS:
        return login_may_mend(cause) ? usual_ms : 0;
    case REDLOCK_NODE_REPLICA:
    case REDLOCK_NODE_PROTOCOL:
    case REDLOCK_NODE_DENIED:
    case REDLOCK_NODE_CLUSTER:
    case REDLOCK_NODE_DUPLICATE:
        return prospects->waits_for_ever ? usual_ms : INT64_MAX;
    default:
        return INT64_MAX;
    }
}

bool is_hopeless(struct prospects *prospects, redlock_client *client, const redlock_lock *lock) {
    const int64_t now_ms = clock_ms();
    const uint32_t count = node_count(client);
    uint32_t written_off = 0;
    prospects->has_worked |= redlock_lock_status(lock) == REDLOCK_BUSY;
    for (uint32_t node = 0; node < count; node++) {
        redlock_cause cause = node_stats(client, node).state;
        /* An ACL may let us in, and deny this name. */
        if (cause == REDLOCK_NODE_OK) {
            const redlock_cause answer = redlock_lock_cause(lock, node, NULL);
            const bool was_denied = prospects->nodes[node].cause == REDLOCK_NODE_DENIED;
            if (answer == REDLOCK_NODE_DENIED || (answer == REDLOCK_NODE_PENDING && was_denied)) {
                cause = REDLOCK_NODE_DENIED;
            }
        }
        if (cause != REDLOCK_NODE_PENDING && cause != prospects->nodes[node].cause) {
            prospects->nodes[node].cause = cause;
            prospects->nodes[node].since_ms = now_ms;
        }
        /* A server that is frozen looks the same, so it gets longer. */
        const bool may_lack_tls = prospects->waits_for_ever && !prospects->has_worked &&
                                  strstr(node_stats(client, node).detail, "TLS handshake") != NULL;
        const int64_t limit_ms = cause == REDLOCK_NODE_SLOW && may_lack_tls
                                     ? LONG_PATIENCE_MS
                                     : patience_ms(prospects, prospects->nodes[node].cause);
        written_off += now_ms - prospects->nodes[node].since_ms >= limit_ms;
    }
    return count - written_off <= count / 2;
}
