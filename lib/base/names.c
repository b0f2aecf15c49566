/* The words for the public enums, and the version. */
#include <redlock/redlock.h>

#include "base/units.h"

#define STRING_OF(number) #number
#define VERSION_OF(major, minor, patch) STRING_OF(major) "." STRING_OF(minor) "." STRING_OF(patch)

const char *redlock_version(void) {
    return VERSION_OF(REDLOCK_VERSION_MAJOR, REDLOCK_VERSION_MINOR, REDLOCK_VERSION_PATCH);
}

const char *redlock_status_name(redlock_status status) {
    static const char *const names[] = {
        [REDLOCK_OK] = "ok",
        [REDLOCK_BUSY] = "busy",
        [REDLOCK_NO_QUORUM] = "no quorum",
        [REDLOCK_RESTARTED] = "nodes just restarted",
        [REDLOCK_EXPIRED] = "expired",
        [REDLOCK_UNCONFIRMED] = "not confirmed",
        [REDLOCK_BAD_ARGUMENT] = "bad argument",
        [REDLOCK_BAD_CONFIG] = "bad configuration",
        [REDLOCK_OVERLOADED] = "overloaded",
        [REDLOCK_NO_MEMORY] = "no memory",
        [REDLOCK_CLOSED] = "closed",
        [REDLOCK_BROKEN] = "broken",
        [REDLOCK_PENDING] = "pending",
        [REDLOCK_CANCELLED] = "cancelled",
        [REDLOCK_NO_HEARTBEAT] = "no heartbeat",
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}

const char *redlock_outcome_name(redlock_outcome outcome) {
    static const char *const names[] = {
        [REDLOCK_OUTCOME_RELEASED] = "released",   [REDLOCK_OUTCOME_DETACHED] = "detached",
        [REDLOCK_OUTCOME_LOST] = "lost",           [REDLOCK_OUTCOME_FAILED] = "failed",
        [REDLOCK_OUTCOME_CANCELLED] = "cancelled",
    };
    return (size_t)outcome < COUNT_OF(names) ? names[outcome] : "unknown";
}

const char *redlock_verdict_name(redlock_verdict verdict) {
    static const char *const names[] = {
        [REDLOCK_VERDICT_FREE] = "free",           [REDLOCK_VERDICT_HELD] = "held",
        [REDLOCK_VERDICT_SHARED] = "shared",       [REDLOCK_VERDICT_OFFERED] = "offered",
        [REDLOCK_VERDICT_BROKEN] = "broken",       [REDLOCK_VERDICT_RESTING] = "resting",
        [REDLOCK_VERDICT_BLOCKED] = "blocked",     [REDLOCK_VERDICT_CONTENDED] = "contended",
        [REDLOCK_VERDICT_NO_QUORUM] = "no quorum",
    };
    return (size_t)verdict < COUNT_OF(names) ? names[verdict] : "unknown";
}

const char *redlock_cause_name(redlock_cause cause) {
    static const char *const names[] = {
        [REDLOCK_NODE_OK] = "ok",
        [REDLOCK_NODE_PENDING] = "pending",
        [REDLOCK_NODE_TAKEN] = "taken",
        [REDLOCK_NODE_ABSENT] = "absent",
        [REDLOCK_NODE_RESTARTED] = "just restarted",
        [REDLOCK_NODE_SLOW] = "slow",
        [REDLOCK_NODE_UNREACHABLE] = "unreachable",
        [REDLOCK_NODE_TLS] = "TLS failed",
        [REDLOCK_NODE_PROTOCOL] = "bad reply",
        [REDLOCK_NODE_AUTH] = "login failed",
        [REDLOCK_NODE_DENIED] = "denied",
        [REDLOCK_NODE_REPLICA] = "replica",
        [REDLOCK_NODE_CLUSTER] = "wrong mode",
        [REDLOCK_NODE_DUPLICATE] = "duplicate",
        [REDLOCK_NODE_LOADING] = "loading",
        [REDLOCK_NODE_SCRIPT_BUSY] = "running a script",
        [REDLOCK_NODE_OOM] = "out of memory",
        [REDLOCK_NODE_MISCONF] = "cannot save",
        [REDLOCK_NODE_MAX_CLIENTS] = "too many clients",
        [REDLOCK_NODE_ERROR] = "error",
        [REDLOCK_NODE_NO_MEMORY] = "not asked, for lack of memory",
    };
    return (size_t)cause < COUNT_OF(names) ? names[cause] : "unknown";
}
