#include "lock/acquiring.h"

#include <string.h>

#include "lock/attempt/attempt.h"
#include "lock/attempt/blocker.h"
#include "lock/attempt/settling.h"
#include "lock/hold/holding.h"
#include "lock/wait/line.h"
#include "lock/wait/slots.h"
#include "lock/wait/waiting.h"

static bool is_settling(const struct lock *lock) {
    return lock->acquiring.split.settling != NULL;
}

static bool is_voting(const struct lock *lock) {
    return lock->state == LOCK_ATTEMPTING || lock->state == LOCK_SECURING;
}

static void become_queued(struct lock *lock) {
    lock_enter(lock, LOCK_QUEUED);
    task_queue(TASK(lock), PRIORITY_ATTEMPT);
}

bool acquiring_begin(struct lock *lock, uint64_t wait_ms, int64_t now_ns) {
    lock->state = LOCK_PAUSED;
    lock->acquiring.give_up_ns = now_ns + ms_to_ns(wait_ms);
    if (wait_ms != 0 && !waiting_begin(lock, now_ns)) {
        return false;
    }
    if (lock->state == LOCK_PAUSED) {
        become_queued(lock);
    }
    /* Now, or a million calls in a row would leave all this work to one turn. */
    task_decide(TASK(lock), now_ns);
    return true;
}

void acquiring_start_round(struct lock *lock, int64_t now_ns, uint64_t wall_us) {
    if (is_settling(lock)) {
        settling_start(lock, now_ns, wall_us);
    } else if (lock_is_waiting(lock)) {
        waiting_start(lock, now_ns, wall_us);
    } else {
        lock->steps->rule->start(lock, now_ns, wall_us);
    }
}

static void become_paused(struct lock *lock, redlock_status status, int64_t now_ns) {
    struct acquiring *acquiring = &lock->acquiring;
    lock_enter(lock, LOCK_PAUSED);
    lock->status = status;
    /* Each slot that it tries is a vote of its own. */
    if (!acquiring->tried || (lock->slots != 0 && !is_settling(lock))) {
        acquiring->split.end_ns = now_ns + lock_timeout_ns(lock);
    }
    acquiring->tried = true;
    if (lock_is_waiting(lock)) {
        waiting_plan(lock, now_ns);
    }
    if (lock->steps->rule->plan != NULL) {
        lock->steps->rule->plan(lock, now_ns);
    }
    attempt_give_back(lock);
}

void acquiring_confirm(struct lock *lock, int64_t now_ns) {
    const int64_t valid_until_ns = attempt_valid_until_ns(lock);
    if (valid_until_ns - now_ns > LOSS_LEAD_NS) {
        waiting_win(lock, now_ns);
        settling_end(lock);
        blocker_forget(lock);
        holding_begin(lock, lock->acquiring.attempt.fence, valid_until_ns, now_ns);
    } else {
        become_paused(lock, REDLOCK_EXPIRED, now_ns);
    }
}

void acquiring_cancel(struct lock *lock) {
    task_drop_round(TASK(lock));
    waiter_leave_queues(lock);
    waiting_end(lock);
    settling_end(lock);
    attempt_give_back(lock);
}

static void become_failed(struct lock *lock, redlock_status status) {
    acquiring_cancel(lock);
    lock_enter(lock, LOCK_FAILED);
    lock->status = status;
    task_notify(TASK(lock));
}

const struct lock *acquiring_leader(const struct lock *lock) {
    return lock->state == LOCK_BEHIND ? line_first(lock->locks, TOPIC(lock)->key) : lock;
}

/* A short wait is never worse than none: it lets the first attempt finish. So it does with a claim
 * that callers who settle a split vote may have taken for the winner. */
static int64_t give_up_ns(const struct lock *lock) {
    const struct acquiring *acquiring = &lock->acquiring;
    if (acquiring->tried || lock->state == LOCK_BEHIND) {
        const bool may_be_winning =
            lock->status == REDLOCK_BUSY && !is_settling(lock) && is_voting(lock);
        return later(acquiring->give_up_ns, may_be_winning ? acquiring->split.end_ns : 0);
    }
    if (ROUND(lock)->running) {
        return NEVER;
    }
    return later(acquiring->give_up_ns,
                 lock->handle.since_ns + BACKLOG_TIMEOUTS * lock_timeout_ns(lock));
}

static redlock_status why_unmet(struct lock *lock) {
    struct round *round = ROUND(lock);
    const struct lock *leader = acquiring_leader(lock);
    if (leader->acquiring.tried) {
        memmove(round->causes, ROUND(leader)->causes, sizeof round->causes);
        blocker_copy(lock, leader);
        return leader->status;
    }
    if (!is_quorum(round->nodes, round->nodes->usable)) {
        return REDLOCK_NO_QUORUM;
    }
    return leader != lock ? REDLOCK_BUSY : REDLOCK_OVERLOADED;
}

/* Returns whether the round is over. */
static bool judge_reading(struct lock *lock, int64_t now_ns) {
    switch (ROUND(lock)->request.op) {
    case OP_TICKET:
        return waiting_judge_tickets(lock, now_ns);
    case OP_POLL_SPLIT:
        return settling_judge(lock, now_ns);
    default:
        return lock->steps->rule->judge_poll(lock, now_ns);
    }
}

static void judge_attempt(struct lock *lock, int64_t now_ns) {
    const redlock_status status = lock->steps->rule->judge_attempt(lock, now_ns);
    if (status == REDLOCK_OK) {
        lock_enter(lock, LOCK_GRANTED);
        task_notify(TASK(lock));
    } else if (status != REDLOCK_PENDING) {
        become_paused(lock, status, now_ns);
    }
}

/* Takes back all that it has on the nodes, to go on as one who has never waited. */
static void start_afresh(struct lock *lock) {
    acquiring_cancel(lock);
    if (lock->state != LOCK_PAUSED) {
        lock_enter(lock, LOCK_PAUSED);
    }
    TOPIC(lock)->ticket = TOPIC(lock)->last_ticket = 0;
    lock->acquiring.split = (struct split){.end_ns = lock->acquiring.split.end_ns};
}

/* These two return whether a lock whose wait is over goes on all the same. */
static bool goes_on_to_settle(struct lock *lock, int64_t now_ns) {
    if (!settling_is_due(lock, now_ns) || !settling_begin(lock)) {
        return false;
    }
    /* A reader may have tried beside the first of its line, and fallen back. */
    if (lock->state == LOCK_BEHIND) {
        lock_enter(lock, LOCK_PAUSED);
        lock->acquiring.tried = true;
    }
    waiting_end(lock);
    return true;
}

static bool goes_on_for_slot(struct lock *lock, int64_t now_ns) {
    if (is_voting(lock) && !is_settling(lock)) {
        return true;
    }
    if (lock_is_waiting(lock)) {
        lock->status = why_unmet(lock);
        lock->acquiring.tried = true;
        start_afresh(lock);
        slots_search_anew(lock);
    }
    const bool is_searching =
        lock->state == LOCK_POLLING && ROUND(lock)->request.op != OP_POLL_SPLIT;
    if (!is_searching && goes_on_to_settle(lock, now_ns)) {
        return true;
    }
    if (slots_search_goes_on(lock) && is_settling(lock)) {
        start_afresh(lock);
    }
    return slots_search_goes_on(lock);
}

static bool gives_up(struct lock *lock, int64_t now_ns) {
    if (now_ns < give_up_ns(lock)) {
        return false;
    }
    return lock->slots != 0 ? !goes_on_for_slot(lock, now_ns) : !goes_on_to_settle(lock, now_ns);
}

static int64_t pause_end_ns(struct lock *lock, int64_t now_ns) {
    if (is_settling(lock)) {
        return settling_pause_end_ns(lock);
    }
    return lock_is_waiting(lock) ? waiting_pause_end_ns(lock, now_ns) : 0;
}

/* Queues its next round if that is due. Returns when it next has to move on. */
static int64_t move_on(struct lock *lock, int64_t now_ns) {
    const struct round *round = ROUND(lock);
    if (lock->state == LOCK_PAUSED) {
        const int64_t end_ns = pause_end_ns(lock, now_ns);
        if (now_ns < end_ns) {
            return end_ns;
        }
        become_queued(lock);
    }
    const int64_t repoll_ns = lock->acquiring.attempt.repoll.due_ns;
    if (lock->state == LOCK_ATTEMPTING && repoll_ns > now_ns) {
        return earlier(round->request.deadline_ns, repoll_ns);
    }
    return round->running ? round->request.deadline_ns : NEVER;
}

int64_t acquiring_decide(struct lock *lock, int64_t now_ns) {
    if (TASK(lock)->scheduler->closing) {
        become_failed(lock, REDLOCK_CLOSED);
        return NEVER;
    }
    if (is_voting(lock)) {
        judge_attempt(lock, now_ns);
    } else if (ROUND(lock)->running && judge_reading(lock, now_ns)) {
        lock_enter(lock, LOCK_PAUSED);
    }
    if (lock->state == LOCK_GRANTED) {
        return NEVER;
    }
    if (gives_up(lock, now_ns)) {
        become_failed(lock, why_unmet(lock));
        return NEVER;
    }
    const int64_t step_ns = move_on(lock, now_ns);
    const int64_t end_ns = is_settling(lock) ? lock->acquiring.split.end_ns : give_up_ns(lock);
    return end_ns > now_ns ? earlier(step_ns, end_ns) : step_ns;
}
