#include "lock/hold/holding.h"

#include "lock/hold/broken.h"
#include "lock/hold/healing.h"

static int64_t left_ns(const struct lock *lock, int64_t now_ns) {
    return validity_left_ns(&lock->valid_until_ns, now_ns);
}

/* Counting from the validity's end keeps the drift and slow rounds from eating into the time that
 * is left to ride out an outage. */
static void plan_renewal(struct lock *lock, int64_t valid_until_ns) {
    const int64_t lead_ns =
        earlier(ms_to_ns(lock->ttl_ms) * 2 / 3, lock_validity_ns(lock, lock->ttl_ms) * 3 / 4);
    lock->holding.renew_ns = lock->renews ? valid_until_ns - lead_ns : NEVER;
}

void holding_begin(struct lock *lock, uint64_t fence, int64_t valid_until_ns, int64_t now_ns) {
    const int64_t start_ns = valid_until_ns - lock_validity_ns(lock, lock->ttl_ms);
    const nodeset granted = lock->acquiring.attempt.below_fence & ROUND(lock)->voters;
    lock_enter(lock, LOCK_HELD);
    lock->status = REDLOCK_OK;
    lock->handle.fence = fence;
    lock->holding = (struct holding){
        .renews_until_ns = lock->max_hold_ms == 0 ? NEVER : start_ns + ms_to_ns(lock->max_hold_ms),
        .rests_until_ns = start_ns + ms_to_ns(lock->min_hold_ms),
        .poll_again_ns = NEVER,
        .granted = granted};
    atomic_store(&lock->valid_until_ns, valid_until_ns);
    atomic_store_explicit(&lock->handle.heartbeat_ns, now_ns, memory_order_relaxed);
    lock->holding.must_poll = lock->steps->extend == OP_RELABEL;
    plan_renewal(lock, valid_until_ns);
    healing_note_lease(lock, start_ns);
}

redlock_status holding_allow_extend(const struct lock *lock, uint32_t ttl_ms, int64_t now_ns,
                                    redlock_error *error) {
    RETURN_UNLESS_OK(locks_allow_extension(lock->locks, lock->ttl_ms, ttl_ms, error));
    if (left_ns(lock, now_ns) == 0) {
        return refuse(error, REDLOCK_EXPIRED, "the lock is not held");
    }
    if (lock->holding.extend != EXTEND_NONE) {
        return refuse(error, REDLOCK_OVERLOADED, "the lock is being extended already");
    }
    return REDLOCK_OK;
}

redlock_status holding_extend(struct lock *lock, uint32_t ttl_ms, int64_t now_ns,
                              redlock_error *error) {
    RETURN_UNLESS_OK(holding_allow_extend(lock, ttl_ms, now_ns, error));
    lock->holding.extend = EXTEND_WANTED;
    lock->holding.extend_ttl_ms = ttl_ms;
    /* It takes the place of a renewal in progress, whose start is too early to count from. */
    task_drop_round(TASK(lock));
    task_queue(TASK(lock), PRIORITY_EXTENSION);
    return REDLOCK_OK;
}

redlock_status holding_raise(struct lock *lock, uint64_t fence, int64_t now_ns) {
    RETURN_UNLESS_OK(holding_extend(lock, lock->ttl_ms, now_ns, NULL));
    lock->holding.wanted_fence = fence;
    return REDLOCK_OK;
}

void holding_set_terms(struct lock *lock, int64_t renews_until_ns, int64_t rests_until_ns) {
    lock->holding.renews_until_ns = renews_until_ns;
    lock->holding.rests_until_ns = rests_until_ns;
    task_changed(TASK(lock));
}

void holding_expect_heartbeats(struct lock *lock, uint32_t heartbeat_ms,
                               const _Atomic int64_t *whole_heartbeat_ns) {
    lock->heartbeat_ms = heartbeat_ms;
    lock->holding.whole_heartbeat_ns = whole_heartbeat_ns;
}

static bool has_heartbeat(const struct lock *lock, int64_t now_ns) {
    const _Atomic int64_t *whole_ns = lock->holding.whole_heartbeat_ns;
    const int64_t latest_ns = later(lock->handle.heartbeat_ns, whole_ns != NULL ? *whole_ns : 0);
    return lock->heartbeat_ms == 0 || now_ns - latest_ns <= ms_to_ns(lock->heartbeat_ms);
}

static void finish_extension(struct lock *lock, redlock_status status) {
    lock->status = status;
    if (lock->holding.extend == EXTEND_WANTED) {
        lock->holding.extend = EXTEND_FINISHED;
        lock->holding.extend_status = status;
        lock->holding.wanted_fence = 0;
        task_notify(TASK(lock));
    }
}

/* A node answers in order, so a second renewal could not overtake one that was too slow, and would
 * only add to the load. So we go on with the first, unless a node could now answer better. */
static bool resume_renewal(struct lock *lock, uint32_t ttl_ms, int64_t now_ns) {
    const struct holding *holding = &lock->holding;
    struct round *round = ROUND(lock);
    const bool is_same = !round->won && round->request.op == lock->steps->extend &&
                         holding->round_ttl_ms == ttl_ms && holding->extend != EXTEND_WANTED;
    if (!is_same) {
        return false;
    }
    const nodeset hopeful = (round->yes | round->pending) & round->voters;
    FOR_EACH_NODE (node, round->nodes->usable) {
        const bool may_have_forgotten = round->nodes->at[node].reborn_ns >= holding->round_start_ns;
        if (!nodeset_has(hopeful, node) || may_have_forgotten) {
            return false;
        }
    }
    round->running = true;
    round->request.deadline_ns = now_ns + lock_timeout_ns(lock);
    return true;
}

void holding_start_round(struct lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    uint32_t ttl_ms = holding->extend == EXTEND_WANTED ? holding->extend_ttl_ms : 0;
    if (now_ns >= holding->renew_ns && now_ns <= holding->renews_until_ns &&
        has_heartbeat(lock, now_ns)) {
        ttl_ms = (uint32_t)later(ttl_ms, lock->ttl_ms);
    }
    if (ttl_ms == 0 && (holding->must_poll || now_ns >= holding->poll_again_ns)) {
        ttl_ms = 1; /* which gives no new lease */
    }
    const int64_t remaining_ns = left_ns(lock, now_ns);
    if (ttl_ms == 0 || remaining_ns == 0 || resume_renewal(lock, ttl_ms, now_ns)) {
        return;
    }
    holding->poll_again_ns = holding->must_poll ? now_ns : holding->poll_again_ns;
    holding->must_poll = false;
    broken_review_round(lock);
    holding->round_ttl_ms = ttl_ms;
    holding->round_start_ns = now_ns;
    const enum op op = holding->wanted_fence != 0 ? OP_RAISE : lock->steps->extend;
    const int64_t until_ns = locks_carried_until_ns(lock->locks, now_ns + remaining_ns, now_ns);
    round_open(ROUND(lock), (struct request){.op = op,
                                             .deadline_ns = now_ns + lock_timeout_ns(lock),
                                             .born_before_ns = lock_born_before_ns(lock, now_ns),
                                             .carried = healing_carried(lock),
                                             .carried_until_ns = until_ns});
    /* The key must outlast the lease, even if a snapshot has brought back an earlier expiry. */
    const uint32_t key_ttl_ms = (uint32_t)later(ttl_ms, locks_ttl_ms(lock->locks, remaining_ns));
    round_send(ROUND(lock), ALL_NODES,
               lock_command(lock, op, key_ttl_ms,
                            op == OP_RAISE ? holding->wanted_fence : lock->handle.fence));
}

/* A renewal that waits out an outage has no round to say which nodes are away. */
static void blame_missing_nodes(struct round *round) {
    const struct nodes *nodes = round->nodes;
    FOR_EACH_NODE (node, nodes->all & ~nodes->usable) {
        round->causes[node] = (uint8_t)nodes->at[node].state;
    }
    const nodeset late = round->running ? round->pending & nodes->usable : 0;
    FOR_EACH_NODE (node, late | nodes->connecting) {
        round->causes[node] = REDLOCK_NODE_SLOW;
    }
}

static void become_lost(struct lock *lock, redlock_status status) {
    atomic_store(&lock->valid_until_ns, 0);
    lock_enter(lock, LOCK_LOST);
    if (status != REDLOCK_BROKEN) {
        blame_missing_nodes(ROUND(lock));
    }
    task_drop_round(TASK(lock));
    finish_extension(lock, status);
    task_notify(TASK(lock));
}

static bool quorum_may_hold_token(const struct lock *lock) {
    const struct round *round = ROUND(lock);
    const nodeset lacking = round->request.op == lock->steps->extend && !round->won ? round->no : 0;
    return is_quorum(round->nodes,
                     round->residue[RESIDUE_TOKEN] & (~lacking | healing_awaited(lock)));
}

/* As for an attempt's own fence, a node counts only if no other grant can have come in between. */
static void judge_raise(struct lock *lock, int64_t now_ns) {
    const enum round_result result = round_judge(ROUND(lock), lock->holding.granted, now_ns);
    if (result == ROUND_WON) {
        lock->handle.fence = lock->holding.wanted_fence;
        finish_extension(lock, REDLOCK_OK);
    } else if (result == ROUND_LOST) {
        finish_extension(lock, why_no_quorum(ROUND(lock), now_ns));
    }
}

static void judge_extension(struct lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    const enum round_result result = round_judge(ROUND(lock), ALL_NODES, now_ns);
    if (result == ROUND_WON) {
        const int64_t until_ns =
            holding->round_start_ns + lock_validity_ns(lock, holding->round_ttl_ms);
        const bool is_new_lease = until_ns >= now_ns + left_ns(lock, now_ns);
        if (validity_prolong(&lock->valid_until_ns, until_ns, now_ns)) {
            if (is_new_lease) {
                healing_note_lease(lock, holding->round_start_ns);
            }
            lock->locks->stats.extended++;
            plan_renewal(lock, now_ns + left_ns(lock, now_ns));
            finish_extension(lock, REDLOCK_OK);
        }
    } else if (result == ROUND_LOST) {
        lock->locks->stats.extensions_failed++;
        const int64_t pause_ns =
            lock_jitter_ns(lock, earlier(ms_to_ns(lock->ttl_ms) / 16, left_ns(lock, now_ns) / 2));
        holding->renew_ns = later(holding->renew_ns, now_ns + pause_ns);
        holding->poll_again_ns = later(holding->poll_again_ns, now_ns + pause_ns);
        /* A round that fails as it starts has heard nobody, and this turn's callbacks are over. */
        if (now_ns > holding->round_start_ns) {
            broken_blame_seal(lock);
        }
        if (!lock->is_broken && quorum_may_hold_token(lock)) {
            finish_extension(lock, why_no_quorum(ROUND(lock), now_ns));
        }
    }
}

/* Queues a poll if one is due, or else returns when one will be. */
static int64_t plan_poll(struct lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    const struct round *round = ROUND(lock);
    if (round->request.op == lock->steps->extend && is_quorum(round->nodes, round->yes)) {
        holding->poll_again_ns = NEVER;
    }
    if (!holding->must_poll && now_ns < holding->poll_again_ns) {
        return holding->poll_again_ns;
    }
    task_queue(TASK(lock), PRIORITY_RENEWAL);
    return NEVER;
}

/* The same for a renewal. */
static int64_t renew(struct lock *lock, int64_t now_ns) {
    const struct holding *holding = &lock->holding;
    if (later(now_ns, holding->renew_ns) > holding->renews_until_ns) {
        return NEVER;
    }
    if (now_ns < holding->renew_ns) {
        return holding->renew_ns;
    }
    if (!has_heartbeat(lock, now_ns)) {
        lock->status = REDLOCK_NO_HEARTBEAT;
        /* A heartbeat wakes nobody, which keeps it cheap. */
        return now_ns + earlier(ms_to_ns(lock->ttl_ms) / 32, 100 * NS_PER_MS);
    }
    if (lock->status == REDLOCK_NO_HEARTBEAT) {
        lock->status = REDLOCK_OK;
    }
    task_queue(TASK(lock), PRIORITY_RENEWAL);
    return NEVER;
}

int64_t holding_decide(struct lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    struct round *round = ROUND(lock);
    if (TASK(lock)->scheduler->closing) {
        become_lost(lock, REDLOCK_CLOSED);
        return NEVER;
    }
    if (round->running && !lock->is_broken) {
        (round->request.op == OP_RAISE ? judge_raise : judge_extension)(lock, now_ns);
    }
    const int64_t heal_ns = lock->is_broken ? NEVER : healing_decide(lock, now_ns);
    const int64_t remaining_ns = left_ns(lock, now_ns);
    if (lock->is_broken || remaining_ns <= LOSS_LEAD_NS || !quorum_may_hold_token(lock)) {
        broken_blame_seal(lock);
        const redlock_status cause =
            lock->status == REDLOCK_NO_HEARTBEAT ? REDLOCK_NO_HEARTBEAT : REDLOCK_EXPIRED;
        become_lost(lock, lock->is_broken ? REDLOCK_BROKEN : cause);
        return NEVER;
    }

    const int64_t margin_ns = holding_margin_ns(lock);
    if (holding->at_risk != (remaining_ns <= margin_ns)) {
        holding->at_risk = !holding->at_risk;
        blame_missing_nodes(round);
        task_notify(TASK(lock));
    }
    const int64_t notice_ns = now_ns + remaining_ns - (holding->at_risk ? LOSS_LEAD_NS : margin_ns);
    const int64_t round_ns = round->running ? round->request.deadline_ns
                                            : earlier(plan_poll(lock, now_ns), renew(lock, now_ns));
    return earlier(earlier(notice_ns, heal_ns), round_ns);
}
