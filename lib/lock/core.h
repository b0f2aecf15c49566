/* Everything that a lock decides. The core does no I/O and reads no clock: it takes calls,
 * answers and the time, and yields commands in the nodes' pipelines, notices and a deadline.
 *
 * Calls and answers only record what happened. Each turn of the loop then runs core_decide,
 * takes the notices, and runs core_dispatch just before it writes. */
#pragma once

#include "base/list.h"
#include "base/timers.h"
#include "quorum/nodes.h"

struct core_config {
    uint32_t node_count;
    uint32_t drift_ppm;
    int64_t timeout_ns;
    uint64_t guard_ms; /* 0 for each lock's own TTL */
    bool guard_off;
    uint64_t seed;
};

struct core {
    struct core_config config;
    struct roster roster;
    struct timers timers; /* one for every live lock */
    struct list changed;  /* locks with something to decide */
    struct list attempts; /* locks that wait to start a round */
    struct list renewals; /* the same, with priority */
    struct list notices;  /* locks with something to tell their owner */
    void *lines;          /* a tsearch tree of each key's first local waiter */
    uint64_t serial;      /* of the latest token or waiter */
    uint64_t last_fence;  /* the highest that this client has proposed or seen */
    uint64_t jitter;
    bool wants_wake_ups; /* a waiter has met contention */
    bool closing;
    redlock_stats stats;
};

/* One callback to make: `on_event` with `event`, or else `on_done`, if any, with `status`. */
struct notice {
    redlock_lock *lock;
    redlock_event_cb on_event;
    redlock_event event;
    redlock_done_cb on_done;
    redlock_status status;
    void *data;
    bool last; /* call core_forget afterwards */
};

void core_init(struct core *core, const struct core_config *config);

/* Needs every lock to be forgotten. */
void core_destroy(struct core *core);

/* ---- Calls. Their arguments have been checked, and their defaults filled in. */

/* NULL without memory. */
redlock_lock *core_acquire(struct core *core, struct span prefix, struct span name,
                           const redlock_options *options, redlock_event_cb on_event, void *data,
                           int64_t now_ns);
void core_extend(redlock_lock *lock, uint32_t ttl_ms, redlock_done_cb on_done, void *data);
void core_release(redlock_lock *lock, redlock_done_cb on_done, void *data, int64_t now_ns);

/* Ends every acquire and every hold at the next core_decide. */
void core_close(struct core *core);

/* Frees the handle of a lock that has ended. */
void core_forget(redlock_lock *lock);

/* ---- What the nodes do. */

void core_answer(struct core *core, uint32_t node, const struct command *command,
                 struct answer answer);

/* It keeps its commands, and its answers still count if they come in time. */
void core_node_silent(struct core *core, uint32_t node);
void core_node_down(struct core *core, uint32_t node, redlock_cause cause);

/* A node says that it keeps `key` for one of our waiters. */
void core_offered(struct core *core, uint32_t node, struct span key);

/* We have begun to hear a node's offers, and may have missed some. */
void core_listening(struct core *core);

/* ---- The turn. */

void core_decide(struct core *core, int64_t now_ns);

/* Takes the next notice, if any. Read the clock anew for each: callbacks take time. */
bool core_next_notice(struct core *core, int64_t now_ns, struct notice *notice);

/* Starts rounds. Validity counts from `now_ns`, so read it before sending their commands. */
void core_dispatch(struct core *core, int64_t now_ns, uint64_t wall_us);

/* Whether the next turn should come at once. */
bool core_has_work(const struct core *core);
int64_t core_deadline_ns(const struct core *core);
