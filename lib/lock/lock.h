/* One lock, and the steps that the files of the core share.
 *
 *   SEEKING <-> GRANTED -> HELD -> LOST        and from every state:
 *      '-----------'-> FAILED                  -> RELEASING -> RELEASED
 */
#pragma once

#include <stdatomic.h>

#include "base/units.h"
#include "lock/core.h"
#include "lock/round.h"

enum lock_state {
    LOCK_SEEKING, /* trying or waiting */
    LOCK_GRANTED, /* won, but the owner has not been told */
    LOCK_HELD,
    LOCK_FAILED,
    LOCK_LOST,
    LOCK_RELEASING,
    LOCK_RELEASED,
};

/* A client's waiters for one key form a line. Only the first of them talks to the nodes. */
struct waiting {
    struct list line;
    bool leads;
    bool newcomers;      /* someone has joined the line since it last took tickets */
    bool yields;         /* it steps aside if its next claim fails */
    uint8_t false_wakes; /* claims that followed an offer and won nothing */
    nodeset offers;      /* nodes that have offered the key since the latest claim */
    nodeset queues;      /* nodes whose queue may hold us */
    int64_t retry_ns;
    int64_t calm_ns; /* offers are not followed before this */
};

struct holding {
    _Atomic int64_t valid_until_ns; /* 0 unless held; other threads read it */
    uint64_t fence;                 /* never a mere proposal; other threads read it */
    int64_t renew_ns;
    int64_t last_renewal_ns; /* no renewal starts after this */
    uint32_t extend_ttl_ms;  /* of the owner's extend, until it has been told the result */
    bool extend_finished;
    redlock_status extend_status;
    bool at_risk;
    nodeset healed; /* after the latest round */
};

struct redlock_lock {
    struct topic topic;
    struct core *core;
    enum lock_state state;
    redlock_status status;

    uint32_t ttl_ms;
    uint32_t margin_ms;
    uint64_t max_hold_ms;
    bool renews;
    bool fenced;

    bool tried;         /* an attempt has ended */
    int64_t created_ns; /* when the owner asked */
    int64_t give_up_ns;
    int64_t start_ns; /* of the latest attempt */
    uint64_t token;
    nodeset stakes;  /* nodes that were sent the token; each has a slot reserved for its delete */
    nodeset refused; /* those of them that would not take it */
    uint64_t fence;
    nodeset below_fence; /* nodes that granted this attempt with a mark below the fence */

    struct round round;
    struct waiting waiting;
    struct holding holding;

    bool told_anything;
    redlock_event told; /* the latest event */
    redlock_event_cb on_event;
    void *event_data;
    redlock_done_cb on_done; /* of the extend or the release */
    void *done_data;

    struct timer timer;
    struct list in_changed;
    struct list in_dispatch;
    struct list in_notices;
    char key[];
};

/* How many timeouts a first attempt or a release may spend behind others on answering nodes. */
enum { PATIENCE = 30 };

/* Timers and the remaining validity both count whole milliseconds. For LOST to come by the end of
 * validity, it is due this much earlier. */
#define LOSS_LEAD_NS (5 * NS_PER_MS / 2)

/* core.c */
void lock_changed(redlock_lock *lock);
void lock_advance(redlock_lock *lock, int64_t now_ns);
void lock_notify(redlock_lock *lock);

/* Whether it has no round in progress or about to start. */
static inline bool lock_is_idle(const redlock_lock *lock) {
    return !lock->round.running && list_alone(&lock->in_dispatch);
}

/* validity.c */
int64_t validity_ns(const struct core *core, uint32_t ttl_ms);
int64_t guard_ns(const redlock_lock *lock);

/* When a quorum of the nodes that could serve its latest round will vote; NEVER if none could. */
int64_t guard_end_ns(const redlock_lock *lock);

/* Whether other clients' guards can be expected to cover an extension this long. */
bool guard_covers(const redlock_lock *lock, uint64_t ttl_ms);

/* Only nodes born before this vote in a round that starts at `start_ns`. */
int64_t guard_cutoff_ns(const redlock_lock *lock, int64_t start_ns);

/* Any thread. */
int64_t validity_left_ns(const redlock_lock *lock, int64_t now_ns);

/* False if the lock has run out, or has been seen to. */
bool validity_prolong(redlock_lock *lock, int64_t until_ns, int64_t now_ns);

/* Each state's `advance` decides what it can and returns when it next has to. */

/* acquire.c */
int64_t acquire_advance(redlock_lock *lock, int64_t now_ns);
void acquire_dispatch(redlock_lock *lock, int64_t now_ns, uint64_t wall_us);
void acquire_answered(redlock_lock *lock, uint32_t node, struct answer answer);

/* Makes a granted lock held if it is still valid, or else ends the attempt. */
void acquire_confirm(redlock_lock *lock, int64_t now_ns);

/* wait.c */
bool wait_join(redlock_lock *lock);
void wait_leave(redlock_lock *lock);

/* Leaves the nodes' queues, but keeps the ticket and the place in the line. */
void wait_step_aside(redlock_lock *lock);

/* Whose attempts speak for a lock: its own, or those of the first in its line. */
const redlock_lock *lock_witness(const redlock_lock *lock);
int64_t wait_advance(redlock_lock *lock, int64_t now_ns);
bool wait_wants_tickets(const redlock_lock *lock);
void wait_ask_tickets(redlock_lock *lock, int64_t now_ns);
void wait_judge_tickets(redlock_lock *lock, int64_t now_ns);
void wait_claiming(redlock_lock *lock);
void wait_after_failure(redlock_lock *lock, int64_t now_ns);

/* hold.c */
void hold_begin(redlock_lock *lock, int64_t valid_until_ns);
int64_t hold_advance(redlock_lock *lock, int64_t now_ns);
void hold_dispatch(redlock_lock *lock, int64_t now_ns);

/* release.c */
int64_t release_advance(redlock_lock *lock, int64_t now_ns);

/* Takes back an attempt that the owner never held. Nobody waits for the answers. */
void release_attempt(redlock_lock *lock);
