/* Waiting in turn. The nodes' queues only decide who tries next: exclusion never rests on them.
 *
 * The first waiter of a line makes a plain attempt. If that fails it reads the highest ticket,
 * gives the next one to all in its line that have none, and claims, which joins the queues. It
 * claims again when a quorum offers it the key, or else on a timer. */
#include "lock/lock.h"

#include <search.h>
#include <string.h>

#include "base/jitter.h"

/* An offer lasts for twice the longest pause, so a waiter that hears none keeps its turn. */
static const int64_t pause_max_ns = 250 * NS_PER_MS;
static const int64_t pause_min_ns = 20 * NS_PER_MS;

enum { FREE_FALSE_WAKES = 2, FALSE_WAKES_MAX = 12 };

static int compare_keys(const void *left, const void *right) {
    const struct span a = ((const struct topic *)left)->key;
    const struct span b = ((const struct topic *)right)->key;
    if (a.length != b.length) {
        return a.length < b.length ? -1 : 1;
    }
    return memcmp(a.bytes, b.bytes, a.length);
}

static redlock_lock *waiter_at(struct list *link) {
    return CONTAINER_OF(link, redlock_lock, waiting.line);
}

static redlock_lock *find_leader(const struct core *core, struct span key) {
    struct topic *const *found = tfind(&(struct topic){.key = key}, &core->lines, compare_keys);
    return found == NULL ? NULL : CONTAINER_OF(*found, redlock_lock, topic);
}

const redlock_lock *lock_witness(const redlock_lock *lock) {
    const bool follows = !lock->waiting.leads && !list_alone(&lock->waiting.line);
    return follows ? find_leader(lock->core, lock->topic.key) : lock;
}

/* Those without a ticket are always at the end of the line. */
static bool line_needs_tickets(const redlock_lock *leader) {
    return waiter_at(leader->waiting.line.previous)->topic.ticket == 0;
}

bool wait_join(redlock_lock *lock) {
    struct topic **found = tsearch(&lock->topic, &lock->core->lines, compare_keys);
    if (found == NULL) {
        return false;
    }
    redlock_lock *leader = CONTAINER_OF(*found, redlock_lock, topic);
    lock->topic.waiter = ++lock->core->serial;
    lock->waiting.leads = leader == lock;
    if (leader != lock) {
        list_append(&leader->waiting.line, &lock->waiting.line);
        leader->waiting.newcomers = true;
        lock_changed(leader);
    }
    return true;
}

static void pass_the_lead(redlock_lock *lock) {
    struct core *core = lock->core;
    if (list_alone(&lock->waiting.line)) {
        tdelete(&lock->topic, &core->lines, compare_keys);
        return;
    }
    redlock_lock *next = waiter_at(lock->waiting.line.next);
    *(struct topic **)tfind(&lock->topic, &core->lines, compare_keys) = &next->topic;
    next->topic.last_ticket = lock->topic.last_ticket;
    next->waiting.leads = true;
    next->waiting.newcomers = line_needs_tickets(lock);
    lock_changed(next);
}

void wait_step_aside(redlock_lock *lock) {
    const struct command leave = {.topic = &lock->topic, .op = OP_LEAVE};
    round_clean_up(lock, &leave, lock->waiting.queues, lock->waiting.queues);
    lock->waiting.queues = 0;
}

void wait_leave(redlock_lock *lock) {
    if (lock->waiting.leads) {
        wait_step_aside(lock);
        pass_the_lead(lock);
        lock->waiting.leads = false;
    }
    list_remove(&lock->waiting.line);
}

/* Tickets and attempts take turns, so that neither can keep the other from happening. */
bool wait_wants_tickets(const redlock_lock *lock) {
    return lock->waiting.leads && lock->tried && lock->round.op != OP_TICKET &&
           line_needs_tickets(lock);
}

/* A claim that wins some nodes may lack only those that this client cannot use. If a stale key is
 * in its way, it must let by those who can do without that node. If a holder is, it must be in the
 * queues at the release. It cannot tell which, so it steps aside after every other claim.
 * This runs just before the claim's round is replaced, when its late answers are in. */
static void review_claim(redlock_lock *lock) {
    const struct roster *roster = &lock->core->roster;
    const struct round *round = &lock->round;
    if (round->op == OP_CLAIM) {
        lock->waiting.yields = !lock->waiting.yields && round->yes != 0 &&
                               roster_is_quorum(roster, roster->all & ~round->no);
    }
}

void wait_ask_tickets(redlock_lock *lock, int64_t now_ns) {
    review_claim(lock);
    lock->waiting.newcomers = false;
    round_open(lock, OP_TICKET, now_ns, now_ns + lock->core->config.timeout_ns, NEVER);
    if (round_is_winnable(lock)) {
        round_send(lock, 0, 0);
    }
}

static int64_t next_poll_ns(redlock_lock *lock, int64_t now_ns) {
    return now_ns + jitter_ns(&lock->core->jitter, pause_max_ns);
}

void wait_judge_tickets(redlock_lock *lock, int64_t now_ns) {
    struct topic *topic = &lock->topic;
    const enum verdict verdict = round_judge(lock, ~0U, now_ns);
    if (verdict == ROUND_OPEN) {
        return;
    }
    if (verdict == ROUND_WON) {
        const uint64_t highest = lock->round.highest;
        topic->last_ticket = 1 + (highest > topic->last_ticket ? highest : topic->last_ticket);
        for (redlock_lock *waiter = waiter_at(lock->waiting.line.previous);
             waiter->topic.ticket == 0; waiter = waiter_at(waiter->waiting.line.previous)) {
            waiter->topic.ticket = topic->last_ticket;
        }
        lock->core->wants_wake_ups = true;
    }
    lock->waiting.newcomers = false;
    lock->waiting.retry_ns = topic->ticket != 0 ? now_ns : next_poll_ns(lock, now_ns);
}

static bool is_offered(const redlock_lock *lock) {
    return roster_is_quorum(&lock->core->roster, lock->waiting.offers);
}

void wait_claiming(redlock_lock *lock) {
    struct waiting *waiting = &lock->waiting;
    review_claim(lock);
    if (is_offered(lock) && waiting->false_wakes < FALSE_WAKES_MAX) {
        waiting->false_wakes++;
    }
    waiting->offers = 0;
}

void wait_after_failure(redlock_lock *lock, int64_t now_ns) {
    struct core *core = lock->core;
    struct waiting *waiting = &lock->waiting;
    if (lock->topic.ticket == 0) {
        waiting->retry_ns = now_ns;
        return;
    }

    waiting->retry_ns = next_poll_ns(lock, now_ns);
    if (lock->status == REDLOCK_RESTARTED) {
        waiting->retry_ns =
            earlier(waiting->retry_ns, later(guard_end_ns(lock), now_ns + pause_min_ns));
    } else if (lock->round.soonest_ms != 0) {
        /* Nobody tells us when a key expires. */
        const int64_t expiry_ns = later(ms_to_ns(lock->round.soonest_ms), pause_min_ns);
        waiting->retry_ns = earlier(waiting->retry_ns,
                                    now_ns + expiry_ns + jitter_ns(&core->jitter, 4 * NS_PER_MS));
    }
    /* What a failed claim gives back is offered anew, perhaps to us. Backing off ends any loop. */
    if (waiting->false_wakes > FREE_FALSE_WAKES) {
        waiting->calm_ns = now_ns + (NS_PER_MS << (waiting->false_wakes - FREE_FALSE_WAKES - 1));
    }
}

int64_t wait_advance(redlock_lock *lock, int64_t now_ns) {
    const struct waiting *waiting = &lock->waiting;
    int64_t due_ns = waiting->retry_ns;
    if (is_offered(lock)) {
        due_ns = earlier(due_ns, waiting->calm_ns);
    }
    if (due_ns > now_ns && !(waiting->newcomers && wait_wants_tickets(lock))) {
        return due_ns;
    }
    list_append(&lock->core->attempts, &lock->in_dispatch);
    return NEVER;
}

void core_offered(struct core *core, uint32_t node, struct span key) {
    redlock_lock *leader = find_leader(core, key);
    if (leader != NULL && leader->topic.ticket != 0) {
        leader->waiting.offers |= nodeset_of(node);
        lock_changed(leader);
    }
}

/* Claiming again finds a missed offer, and tells the queue that this waiter now listens. */
static void claim_again(const void *entry, VISIT visit, int depth) {
    (void)depth;
    redlock_lock *leader = CONTAINER_OF(*(struct topic *const *)entry, redlock_lock, topic);
    if ((visit == postorder || visit == leaf) && leader->topic.ticket != 0) {
        leader->waiting.offers = leader->core->roster.all;
        leader->waiting.false_wakes = 0;
        lock_changed(leader);
    }
}

void core_listening(struct core *core) {
    twalk(core->lines, claim_again);
}
