/* Attempts: one try at a quorum, with its fence, and what follows when it fails. */
#include "lock/lock.h"

#include <assert.h>
#include <string.h>

static int64_t attempt_end_ns(const redlock_lock *lock) {
    return lock->start_ns + validity_ns(lock->core, lock->ttl_ms);
}

/* Both rounds of an attempt count their validity and their guard from its start. */
static void open_round(redlock_lock *lock, enum op op, int64_t now_ns) {
    round_open(lock, op, now_ns,
               earlier(now_ns + lock->core->config.timeout_ns, attempt_end_ns(lock)),
               guard_cutoff_ns(lock, lock->start_ns));
}

static void see_fence(struct core *core, uint64_t fence) {
    core->last_fence = fence > core->last_fence ? fence : core->last_fence;
}

void acquire_dispatch(redlock_lock *lock, int64_t now_ns, uint64_t wall_us) {
    struct core *core = lock->core;
    assert(lock->state == LOCK_SEEKING && lock->stakes == 0);
    if (wait_wants_tickets(lock)) {
        wait_ask_tickets(lock, now_ns);
        return;
    }

    lock->start_ns = now_ns;
    lock->token = ++core->serial;
    lock->refused = 0;
    lock->below_fence = 0;
    if (lock->fenced) {
        see_fence(core, wall_us);
        lock->fence = ++core->last_fence;
    }
    const bool claims = lock->topic.ticket != 0;
    if (claims) {
        wait_claiming(lock);
    }
    open_round(lock, claims ? OP_CLAIM : lock->fenced ? OP_FENCED : OP_SET, now_ns);
    if (round_is_winnable(lock)) {
        round_send(lock, lock->ttl_ms, lock->fence);
    }
}

/* Also gets the answers that come after the attempt has gone on to its second round. */
void acquire_answered(redlock_lock *lock, uint32_t node, struct answer answer) {
    if (answer.cause == REDLOCK_NODE_TAKEN) {
        lock->refused |= nodeset_of(node);
    } else if (answer.cause == REDLOCK_NODE_OK && lock->fenced) {
        see_fence(lock->core, answer.number);
        if (answer.number < lock->fence) {
            lock->below_fence |= nodeset_of(node);
        }
    }
}

/* Some marks were at or above the proposal. A quorum must hold a higher one before it is used,
 * or the next holder could miss it. */
static void raise_fence(redlock_lock *lock, int64_t now_ns) {
    lock->fence = lock->round.highest + 1;
    lock->below_fence = lock->round.yes;
    see_fence(lock->core, lock->fence);
    open_round(lock, OP_RAISE, now_ns);
    round_send(lock, lock->ttl_ms, lock->fence);
}

static void end_attempt(redlock_lock *lock, redlock_status status, int64_t now_ns) {
    lock->state = LOCK_SEEKING;
    lock->status = status;
    lock->tried = true;
    /* A waiter that cannot use its turn must not keep it: others may reach more nodes. */
    if (status != REDLOCK_BUSY || lock->waiting.yields) {
        wait_step_aside(lock);
    }
    release_attempt(lock);
    if (lock->waiting.leads) {
        wait_after_failure(lock, now_ns);
    }
}

static void judge_attempt(redlock_lock *lock, int64_t now_ns) {
    const struct roster *roster = &lock->core->roster;
    const struct round *round = &lock->round;
    const bool raising = round->op == OP_RAISE;
    const enum verdict verdict = round_judge(lock, raising ? lock->below_fence : ~0U, now_ns);
    if (verdict == ROUND_OPEN) {
        return;
    }
    const nodeset hopeful = round->yes | (round->pending & roster_expected(roster));
    if (now_ns >= attempt_end_ns(lock) && roster_is_quorum(roster, hopeful & round->voters)) {
        end_attempt(lock, REDLOCK_EXPIRED, now_ns);
    } else if (verdict == ROUND_LOST) {
        end_attempt(lock, round_failure(lock, now_ns), now_ns);
    } else if (lock->fenced && !raising &&
               !roster_is_quorum(roster, lock->below_fence & round->voters)) {
        raise_fence(lock, now_ns);
    } else {
        lock->state = LOCK_GRANTED;
        lock_notify(lock);
    }
}

void acquire_confirm(redlock_lock *lock, int64_t now_ns) {
    assert(lock->state == LOCK_GRANTED);
    if (attempt_end_ns(lock) - now_ns > LOSS_LEAD_NS) {
        wait_leave(lock);
        hold_begin(lock, attempt_end_ns(lock));
    } else {
        end_attempt(lock, REDLOCK_EXPIRED, now_ns);
    }
}

static void become_failed(redlock_lock *lock, redlock_status status) {
    assert(lock->state == LOCK_SEEKING || lock->state == LOCK_GRANTED);
    redlock_stats *stats = &lock->core->stats;
    if (status == REDLOCK_BUSY) {
        stats->failed_busy++;
    } else if (status == REDLOCK_NO_QUORUM || status == REDLOCK_RESTARTED ||
               status == REDLOCK_BAD_CONFIG) {
        stats->failed_no_quorum++;
    } else {
        stats->failed_other++;
    }
    lock->state = LOCK_FAILED;
    lock->status = status;
    lock->round.running = false;
    list_remove(&lock->in_dispatch);
    wait_leave(lock);
    release_attempt(lock);
    lock_notify(lock);
}

/* A short wait is never worse than none: it lets the first attempt finish. */
static int64_t give_up_ns(const redlock_lock *lock) {
    if (lock->tried || lock_witness(lock) != lock) {
        return lock->give_up_ns;
    }
    const int64_t patience_ns = PATIENCE * lock->core->config.timeout_ns;
    return lock->round.running ? NEVER : later(lock->give_up_ns, lock->created_ns + patience_ns);
}

static redlock_status why_unmet(redlock_lock *lock) {
    const struct roster *roster = &lock->core->roster;
    const redlock_lock *witness = lock_witness(lock);
    if (witness->tried) {
        memmove(lock->round.causes, witness->round.causes, sizeof lock->round.causes);
        return witness->status;
    }
    if (!roster_is_quorum(roster, roster->usable)) {
        return REDLOCK_NO_QUORUM;
    }
    return witness != lock ? REDLOCK_BUSY : REDLOCK_OVERLOADED;
}

int64_t acquire_advance(redlock_lock *lock, int64_t now_ns) {
    if (lock->core->closing) {
        become_failed(lock, REDLOCK_CLOSED);
        return NEVER;
    }
    if (lock->round.running && lock->round.op == OP_TICKET) {
        wait_judge_tickets(lock, now_ns);
    } else if (lock->round.running) {
        judge_attempt(lock, now_ns);
    }
    if (lock->state == LOCK_GRANTED) {
        return NEVER;
    }
    if (now_ns >= give_up_ns(lock)) {
        become_failed(lock, why_unmet(lock));
        return NEVER;
    }
    const int64_t step_ns = lock->round.running   ? lock->round.deadline_ns
                            : lock->waiting.leads ? wait_advance(lock, now_ns)
                                                  : NEVER;
    return earlier(step_ns, give_up_ns(lock));
}
