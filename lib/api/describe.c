/* Words and figures for people and for monitoring. */
#include <inttypes.h>

#include "api/sized.h"
#include "client/client.h"
#include "lock/lock.h"

#define STRING_OF(number) #number
#define VERSION_OF(major, minor, patch) STRING_OF(major) "." STRING_OF(minor) "." STRING_OF(patch)

enum { NAME_SHOWN_MAX = 100 };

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
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}

const char *redlock_cause_name(redlock_cause cause) {
    static const char *const names[CAUSE_COUNT] = {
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
        [REDLOCK_NODE_CLUSTER] = "not standalone",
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

redlock_cause redlock_lock_cause(const redlock_lock *lock, uint32_t node, const char **detail) {
    const redlock_client *client = client_of(lock->core);
    const bool exists = node < client->core.roster.count;
    const redlock_cause cause =
        exists ? (redlock_cause)lock_witness(lock)->round.causes[node] : REDLOCK_NODE_UNREACHABLE;
    if (detail != NULL) {
        *detail = exists ? client->members[node].details[cause] : "";
    }
    return cause;
}

static void describe_state(struct text *text, const redlock_lock *lock) {
    const redlock_status status = redlock_lock_status(lock);
    switch (lock->state) {
    case LOCK_SEEKING:
    case LOCK_GRANTED:
        text_add(text, "is awaited");
        break;
    case LOCK_HELD:
        text_add(text, "is held for %" PRIu64 " ms more", redlock_remaining_ms(lock));
        text_add(text, "%s", status != REDLOCK_OK ? ", and was not extended" : "");
        break;
    case LOCK_FAILED:
        text_add(text, "was not acquired");
        break;
    case LOCK_LOST:
        text_add(text, "was lost");
        break;
    case LOCK_RELEASING:
    case LOCK_RELEASED:
        text_add(text, "was released");
        break;
    }
    if (status != REDLOCK_OK) {
        text_add(text, ": %s", redlock_status_name(status));
    }
}

static void describe_guard(struct text *text, const redlock_lock *lock) {
    const int64_t end_ns = guard_end_ns(lock_witness(lock));
    const int64_t left_ns =
        end_ns == NEVER ? guard_ns(lock) : later(end_ns - client_now_ns(client_of(lock->core)), 0);
    text_add(text,
             "; the restart guard ends in %" PRId64
             " ms, and restart_guard_off turns it off for new test nodes",
             (left_ns + NS_PER_MS - 1) / NS_PER_MS);
}

const char *redlock_describe(const redlock_lock *lock) {
    redlock_client *client = client_of(lock->core);
    struct text text = TEXT_IN(client->description);
    const struct span key = lock->topic.key;
    const bool cut = key.length > NAME_SHOWN_MAX;
    text_add(&text, "lock \"");
    text_add_escaped(&text, (struct span){key.bytes, cut ? NAME_SHOWN_MAX : key.length});
    text_add(&text, "%s\" ", cut ? "..." : "");
    describe_state(&text, lock);
    if (redlock_lock_status(lock) == REDLOCK_RESTARTED) {
        describe_guard(&text, lock);
    }
    FOR_EACH_NODE (node, client->core.roster.all) {
        const char *detail = NULL;
        const redlock_cause cause = redlock_lock_cause(lock, node, &detail);
        text_add(&text, "%s%s %s%s%s", node == 0 ? " [" : "; ", client->members[node].address.label,
                 redlock_cause_name(cause), detail[0] != '\0' ? ": " : "", detail);
    }
    text_add(&text, "]");
    return client->description;
}

static const struct sized client_stats = {_Alignof(redlock_stats),
                                          {END_OF(redlock_stats, releases_unconfirmed)}};
static const struct sized node_stats = {_Alignof(redlock_node_stats),
                                        {END_OF(redlock_node_stats, uptime_s)}};

redlock_status redlock_client_stats(redlock_client *client, redlock_stats *stats) {
    const struct core *core = &client->core;
    redlock_stats ours = core->stats;
    ours.nodes = core->roster.count;
    ours.usable_nodes = nodeset_count(core->roster.usable);
    ours.live_locks = core->timers.count;
    return sized_write(&client_stats, stats, &ours, &client->error);
}

redlock_status redlock_client_node_stats(redlock_client *client, uint32_t node,
                                         redlock_node_stats *stats) {
    const struct roster *roster = &client->core.roster;
    if (node >= roster->count) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT,
                      "there is no node %" PRIu32 ": they count from 0 to %" PRIu32, node,
                      roster->count - 1);
    }
    const struct member *member = &client->members[node];
    const redlock_node_stats ours = {
        .address = member->address.label,
        .state = roster->nodes[node].cause,
        .detail = member->details[roster->nodes[node].cause],
        .round_trip_us = member->round_trip_us,
        .errors = member->errors,
        .reconnects = member->handshakes - (member->handshakes > 0),
        .passed_over = roster->nodes[node].passed_over,
        .version = member->facts.version,
        .role = member->facts.role,
        .eviction_policy = member->facts.eviction_policy,
        .denied_commands = member->facts.denied,
        .uptime_s = member->facts.uptime_s,
    };
    return sized_write(&node_stats, stats, &ours, &client->error);
}
