/* Keeping a lock: extension, renewal, healing, and the warnings and the loss at its end. */
#include "lock/lock.h"

#include <assert.h>

#include "base/jitter.h"

/* A third of the TTL after the start of the round that gave this validity. Counting from the
 * start, not from the answers, keeps slow rounds from eating into the margin. */
static void plan_renewal(redlock_lock *lock, int64_t valid_until_ns) {
    const int64_t start_ns = valid_until_ns - validity_ns(lock->core, lock->ttl_ms);
    lock->holding.renew_ns = lock->renews ? start_ns + ms_to_ns(lock->ttl_ms) / 3 : NEVER;
}

void hold_begin(redlock_lock *lock, int64_t valid_until_ns) {
    assert(lock->state == LOCK_GRANTED);
    lock->state = LOCK_HELD;
    lock->status = REDLOCK_OK;
    lock->core->stats.acquired++;
    lock->holding.fence = lock->fence;
    lock->holding.last_renewal_ns =
        lock->max_hold_ms == 0 ? NEVER : lock->start_ns + ms_to_ns(lock->max_hold_ms);
    atomic_store(&lock->holding.valid_until_ns, valid_until_ns);
    plan_renewal(lock, valid_until_ns);
}

static bool owner_awaits_extension(const struct holding *holding) {
    return holding->extend_ttl_ms != 0 && !holding->extend_finished;
}

void core_extend(redlock_lock *lock, uint32_t ttl_ms, redlock_done_cb on_done, void *data) {
    assert(lock->state == LOCK_HELD && lock->holding.extend_ttl_ms == 0);
    lock->holding.extend_ttl_ms = ttl_ms;
    lock->holding.extend_finished = false;
    lock->on_done = on_done;
    lock->done_data = data;
    /* It takes the place of a renewal in progress, whose start is too early to count from. */
    lock->round.running = false;
    /* Ahead of the attempts, and like them it fails at once when there is no quorum. */
    list_remove(&lock->in_dispatch);
    list_append(lock->core->attempts.next, &lock->in_dispatch);
}

static void finish_extension(redlock_lock *lock, redlock_status status) {
    lock->status = status;
    if (owner_awaits_extension(&lock->holding)) {
        lock->holding.extend_finished = true;
        lock->holding.extend_status = status;
        lock_notify(lock);
    }
}

void hold_dispatch(redlock_lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    uint32_t ttl_ms = owner_awaits_extension(holding) ? holding->extend_ttl_ms : 0;
    if (now_ns >= holding->renew_ns && now_ns <= holding->last_renewal_ns) {
        ttl_ms = ttl_ms > lock->ttl_ms ? ttl_ms : lock->ttl_ms;
    }
    if (ttl_ms == 0 || validity_left_ns(lock, now_ns) == 0) {
        return;
    }
    holding->healed = 0;
    round_open(lock, OP_EXTEND, now_ns, now_ns + lock->core->config.timeout_ns,
               guard_cutoff_ns(lock, now_ns));
    round_send(lock, ttl_ms, 0);
}

/* A renewal that waits out an outage has no round to say which nodes are away. */
static void blame_missing_nodes(redlock_lock *lock) {
    const struct roster *roster = &lock->core->roster;
    FOR_EACH_NODE (node, roster->all & ~roster->usable) {
        lock->round.causes[node] = (uint8_t)roster->nodes[node].cause;
    }
    const nodeset unanswered = lock->round.running ? lock->round.pending & roster->usable : 0;
    FOR_EACH_NODE (node, unanswered | roster->connecting) {
        lock->round.causes[node] = REDLOCK_NODE_SLOW;
    }
}

static void become_lost(redlock_lock *lock, redlock_status status) {
    assert(lock->state == LOCK_HELD);
    atomic_store(&lock->holding.valid_until_ns, 0);
    lock->state = LOCK_LOST;
    lock->core->stats.lost++;
    blame_missing_nodes(lock);
    lock->round.running = false;
    list_remove(&lock->in_dispatch);
    finish_extension(lock, status);
    lock_notify(lock);
}

static bool quorum_may_hold_token(const redlock_lock *lock) {
    const struct round *round = &lock->round;
    const nodeset lacking = round->op == OP_EXTEND && !round->won ? round->no : 0;
    return roster_is_quorum(&lock->core->roster, lock->stakes & ~lacking);
}

static void judge_extension(redlock_lock *lock, int64_t now_ns) {
    struct core *core = lock->core;
    const enum verdict verdict = round_judge(lock, ~0U, now_ns);
    if (verdict == ROUND_WON) {
        const int64_t until_ns = lock->round.start_ns + validity_ns(core, lock->round.ttl_ms);
        if (validity_prolong(lock, until_ns, now_ns)) {
            core->stats.extended++;
            plan_renewal(lock, now_ns + validity_left_ns(lock, now_ns));
            finish_extension(lock, REDLOCK_OK);
        }
    } else if (verdict == ROUND_LOST) {
        core->stats.extensions_failed++;
        const int64_t pause_ns = jitter_ns(&core->jitter, ms_to_ns(lock->ttl_ms) / 16);
        lock->holding.renew_ns = later(lock->holding.renew_ns, now_ns + pause_ns);
        if (quorum_may_hold_token(lock)) {
            const redlock_status status = round_failure(lock, now_ns);
            finish_extension(lock, status == REDLOCK_BUSY ? REDLOCK_NO_QUORUM : status);
        }
    }
}

/* Healed nodes count from the next round on: this round has been won without them. */
static void heal(redlock_lock *lock) {
    const struct roster *roster = &lock->core->roster;
    const struct round *round = &lock->round;
    if (round->op != OP_EXTEND || !round->won) {
        return;
    }
    const struct command command = {
        .topic = &lock->topic,
        .op = OP_HEAL,
        .token = lock->token,
        .ttl_ms = round->ttl_ms,
        .number = lock->fence,
    };
    FOR_EACH_NODE (node, round->no & roster->usable & ~lock->holding.healed) {
        if (round_send_to(lock, node, &command)) {
            lock->holding.healed |= nodeset_of(node);
        }
    }
}

/* Queues a renewal if one is due, or else returns when one will be. */
static int64_t renew(redlock_lock *lock, int64_t now_ns) {
    const struct holding *holding = &lock->holding;
    if (!lock_is_idle(lock) || later(now_ns, holding->renew_ns) > holding->last_renewal_ns) {
        return NEVER;
    }
    if (now_ns < holding->renew_ns) {
        return holding->renew_ns;
    }
    list_append(&lock->core->renewals, &lock->in_dispatch);
    return NEVER;
}

int64_t hold_advance(redlock_lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    if (lock->core->closing) {
        become_lost(lock, REDLOCK_CLOSED);
        return NEVER;
    }
    if (lock->round.running) {
        judge_extension(lock, now_ns);
    }
    const int64_t left_ns = validity_left_ns(lock, now_ns);
    if (left_ns <= LOSS_LEAD_NS || !quorum_may_hold_token(lock)) {
        become_lost(lock, REDLOCK_EXPIRED);
        return NEVER;
    }
    heal(lock);

    const int64_t margin_ns = later(ms_to_ns(lock->margin_ms), LOSS_LEAD_NS + NS_PER_MS);
    if (holding->at_risk != (left_ns <= margin_ns)) {
        holding->at_risk = !holding->at_risk;
        blame_missing_nodes(lock);
        lock_notify(lock);
    }
    const int64_t notice_ns = now_ns + left_ns - (holding->at_risk ? LOSS_LEAD_NS : margin_ns);
    return earlier(notice_ns, lock->round.running ? lock->round.deadline_ns : renew(lock, now_ns));
}
