#include "lock/waiting.h"

#include <search.h>

#include "base/jitter.h"
#include "protocol/keys.h"

/* An offer lasts for twice the longest pause, so a waiter that hears none keeps its turn. */
static const int64_t pause_max_ns = OFFER_MS / 2 * NS_PER_MS;
static const int64_t pause_min_ns = 20 * NS_PER_MS;

enum { FREE_FALSE_OFFERS = 2, FALSE_OFFERS_MAX = 12 };

/* A claim sees only so far into a queue, and other clients have readers too. */
enum { READERS_AT_ONCE = 64 };

static struct lock *lock_at(struct place *place) {
    return place != NULL ? CONTAINER_OF(place, struct lock, acquiring.waiting.place) : NULL;
}

static struct lock *line_previous(const struct lock *lock) {
    return CONTAINER_OF(lock->acquiring.waiting.place.link.previous, struct lock,
                        acquiring.waiting.place.link);
}

static struct lock *line_next(const struct lock *lock) {
    return CONTAINER_OF(lock->acquiring.waiting.place.link.next, struct lock,
                        acquiring.waiting.place.link);
}

struct lock *waiting_first(const struct locks *locks, struct span key) {
    return lock_at(line_first(&locks->lines, key));
}

/* Those without a ticket are always at the end of the line. */
static bool line_needs_tickets(const struct lock *first) {
    return TOPIC(line_previous(first))->ticket == 0;
}

static void become_behind(struct lock *lock, struct lock *first) {
    lock_enter(lock, LOCK_BEHIND);
    lock->handle.has_waited = true;
    first->acquiring.waiting.newcomers = true;
    task_changed(TASK(first));
}

static void become_active(struct lock *lock, const struct lock *before) {
    if (lock->state == LOCK_BEHIND) {
        lock_enter(lock, LOCK_PAUSED);
    }
    TOPIC(lock)->last_ticket = TOPIC(before)->last_ticket;
    task_changed(TASK(lock));
}

bool waiting_begin(struct lock *lock) {
    struct lock *first =
        lock_at(line_join(&lock->locks->lines, &lock->acquiring.waiting.place, &TOPIC(lock)->key));
    if (first == NULL) {
        return false;
    }
    lock_name_waiter(lock);
    lock->acquiring.in_line = true;
    const struct lock *previous = line_previous(lock);
    const bool goes_along = TOPIC(lock)->is_reader && TOPIC(previous)->is_reader &&
                            TOPIC(previous)->ticket == 0 && previous->state != LOCK_BEHIND &&
                            !previous->acquiring.tried;
    if (first != lock && !goes_along) {
        become_behind(lock, first);
    }
    return true;
}

void waiting_bring_readers(struct lock *lock) {
    if (!TOPIC(lock)->is_reader || !lock->acquiring.in_line ||
        !lock->acquiring.waiting.place.is_first) {
        return;
    }
    uint32_t count = 0;
    for (struct lock *next = line_next(lock);
         next != lock && TOPIC(next)->is_reader && next->state == LOCK_BEHIND &&
         count++ < READERS_AT_ONCE;
         next = line_next(next)) {
        become_active(next, lock);
    }
}

void waiting_fall_back(struct lock *lock) {
    struct acquiring *acquiring = &lock->acquiring;
    if (acquiring->in_line && !acquiring->waiting.place.is_first && acquiring->tried) {
        acquiring->tried = false;
        acquiring->settle_end_ns = acquiring->waiting.retry_ns = 0;
        waiting_leave_queues(lock);
        become_behind(lock, waiting_first(lock->locks, TOPIC(lock)->key));
    }
}

void waiting_leave_queues(struct lock *lock) {
    round_clean_up(ROUND(lock), RESIDUE_WAITER, ALL_NODES, (struct command){.op = OP_LEAVE});
}

void waiting_end(struct lock *lock) {
    struct lock *next =
        lock->acquiring.in_line
            ? lock_at(line_leave(&lock->locks->lines, &lock->acquiring.waiting.place))
            : NULL;
    lock->acquiring.in_line = false;
    if (next != NULL) {
        become_active(next, lock);
        next->acquiring.waiting.newcomers = line_needs_tickets(next);
    }
}

/* Tickets and attempts take turns, so that neither can keep the other from happening. */
static bool wants_tickets(const struct lock *lock) {
    return lock->acquiring.tried && ROUND(lock)->request.op != OP_TICKET &&
           line_needs_tickets(lock);
}

static bool is_offered(const struct lock *lock) {
    return is_quorum(ROUND(lock)->nodes, lock->acquiring.waiting.offers);
}

/* A claim that wins some nodes may lack only those that this client cannot use. If a stale key is
 * in its way, it must let by those who can do without that node. If a holder is, it must be in the
 * queues at the release. It cannot tell which, so it steps aside after every other claim.
 * This runs just before the claim's round is replaced, when its late answers are in. */
static void review_claim(struct lock *lock) {
    struct waiting *waiting = &lock->acquiring.waiting;
    const struct round *round = ROUND(lock);
    if (round->request.op == lock->steps->claim) {
        waiting->steps_aside = !waiting->steps_aside && round->yes != 0 &&
                               is_quorum(round->nodes, round->nodes->all & ~round->no);
    }
}

bool waiting_start(struct lock *lock, int64_t now_ns) {
    struct waiting *waiting = &lock->acquiring.waiting;
    struct round *round = ROUND(lock);
    review_claim(lock);
    if (!wants_tickets(lock)) {
        waiting->false_offers += is_offered(lock) && waiting->false_offers < FALSE_OFFERS_MAX;
        waiting->offers = 0;
        return false;
    }
    lock_enter(lock, LOCK_TICKETING);
    round_open(round, (struct request){.op = OP_TICKET,
                                       .deadline_ns = now_ns + TASK(lock)->scheduler->timeout_ns,
                                       .born_before_ns = NEVER,
                                       .keeps_causes = true});
    round_send(round, is_quorum(round->nodes, round->voters) ? ALL_NODES : 0, (struct command){0});
    return true;
}

static int64_t jittered_ns(struct lock *lock, int64_t most_ns) {
    return jitter_ns(&TASK(lock)->scheduler->jitter, most_ns);
}

bool waiting_judge_tickets(struct lock *lock, int64_t now_ns) {
    struct topic *topic = TOPIC(lock);
    const enum verdict verdict = round_judge(ROUND(lock), ALL_NODES, now_ns);
    if (verdict == ROUND_OPEN) {
        return false;
    }
    if (verdict == ROUND_WON) {
        const uint64_t highest = ROUND(lock)->highest_yes;
        topic->last_ticket = 1 + (highest > topic->last_ticket ? highest : topic->last_ticket);
        for (struct lock *waiter = line_previous(lock); TOPIC(waiter)->ticket == 0;
             waiter = line_previous(waiter)) {
            TOPIC(waiter)->ticket = topic->last_ticket;
        }
        lock->locks->wants_offers = true;
    }
    lock->acquiring.waiting.newcomers = false;
    lock->acquiring.waiting.retry_ns =
        now_ns + (topic->ticket != 0 ? 0 : jittered_ns(lock, pause_max_ns));
    return true;
}

void waiting_plan(struct lock *lock, int64_t now_ns) {
    struct waiting *waiting = &lock->acquiring.waiting;
    /* A waiter that cannot use its turn must not keep it: others may reach more nodes. */
    const bool stays_queued = lock->status == REDLOCK_BUSY && !waiting->steps_aside;
    if (!stays_queued) {
        waiting_leave_queues(lock);
    }
    if (TOPIC(lock)->ticket == 0) {
        waiting->retry_ns = now_ns;
        return;
    }

    waiting->retry_ns = now_ns + jittered_ns(lock, pause_max_ns);
    if (lock->status == REDLOCK_RESTARTED) {
        waiting->retry_ns =
            earlier(waiting->retry_ns, later(lock_guard_end_ns(lock), now_ns + pause_min_ns));
    } else if (is_quorum(ROUND(lock)->nodes, ROUND(lock)->far_back) && stays_queued) {
        /* The polls of a crowd would starve the hand-offs, and those in front find what expires. */
        waiting->retry_ns = now_ns + jittered_ns(lock, FAR_POLL_MS * NS_PER_MS);
    } else if (ROUND(lock)->soonest_ms != 0) {
        /* Nobody tells us when a key expires. */
        const int64_t expiry_ns = later(ms_to_ns(ROUND(lock)->soonest_ms), pause_min_ns);
        waiting->retry_ns =
            earlier(waiting->retry_ns, now_ns + expiry_ns + jittered_ns(lock, 4 * NS_PER_MS));
    }
    /* What a failed claim gives back is offered anew, perhaps to us. Backing off ends any loop. */
    if (waiting->false_offers > FREE_FALSE_OFFERS) {
        waiting->follow_offers_ns =
            now_ns + (NS_PER_MS << (waiting->false_offers - FREE_FALSE_OFFERS - 1));
    }
}

int64_t waiting_pause_end_ns(const struct lock *lock) {
    const struct waiting *waiting = &lock->acquiring.waiting;
    if (waiting->newcomers && wants_tickets(lock)) {
        return 0;
    }
    return earlier(waiting->retry_ns, is_offered(lock) ? waiting->follow_offers_ns : NEVER);
}

void waiting_offered(struct locks *locks, uint32_t node, struct span key) {
    struct lock *first = waiting_first(locks, key);
    if (first != NULL && TOPIC(first)->ticket != 0) {
        first->acquiring.waiting.offers |= nodeset_of(node);
        task_changed(TASK(first));
    }
}

/* Claiming again finds a missed offer, and tells the queue that this waiter now listens. */
static void claim_again(const void *entry, VISIT visit, int depth) {
    (void)depth;
    struct lock *first = lock_at(*(struct place *const *)entry);
    if ((visit == postorder || visit == leaf) && TOPIC(first)->ticket != 0) {
        first->acquiring.waiting.offers = ROUND(first)->nodes->all;
        first->acquiring.waiting.false_offers = 0;
        task_changed(TASK(first));
    }
}

void waiting_listening(struct locks *locks) {
    twalk(locks->lines, claim_again);
}
