#include "lock/attempt/attempt.h"

#include <assert.h>

#include "lock/attempt/blocker.h"
#include "lock/attempt/opposition.h"

int64_t attempt_valid_until_ns(const struct lock *lock) {
    return lock->acquiring.attempt.start_ns + lock_validity_ns(lock, lock->ttl_ms);
}

void attempt_begin(struct lock *lock, uint64_t token, int64_t now_ns, uint64_t wall_us) {
    assert(ROUND(lock)->residue[RESIDUE_TOKEN] == 0);
    lock_enter(lock, LOCK_ATTEMPTING);
    lock->token = token;
    lock->acquiring.attempt = (struct attempt){.start_ns = now_ns, .wall_ms = wall_us / 1000};
}

/* Both rounds of an attempt count their validity and their guard from its start. */
bool attempt_open_round(struct lock *lock, enum op op, nodeset barred, int64_t now_ns) {
    const struct attempt *attempt = &lock->acquiring.attempt;
    const int64_t end_ns = earlier(now_ns + lock_timeout_ns(lock), attempt_valid_until_ns(lock));
    round_open(ROUND(lock),
               (struct request){.op = op,
                                .deadline_ns = end_ns,
                                .born_before_ns = lock_born_before_ns(lock, attempt->start_ns),
                                .barred = barred,
                                .not_awaited = lock->acquiring.split.not_awaited});
    return is_quorum(ROUND(lock)->nodes, ROUND(lock)->voters);
}

/* ---- The fence */

static void see_fence(struct locks *locks, uint64_t fence) {
    locks->last_fence = highest_of(fence, locks->last_fence);
}

static void propose_fence(struct lock *lock, int64_t now_ns, uint64_t wall_us) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    /* With no quorum nothing is sent, and our own clock would stand in for the nodes'. */
    if (is_quorum(nodes, nodes->usable)) {
        see_fence(lock->locks, nodes_clock_us(nodes, now_ns, wall_us));
        lock->acquiring.attempt.fence = ++lock->locks->last_fence;
    }
}

static void take_mark(struct lock *lock, uint32_t node, enum op op, uint64_t mark) {
    see_fence(lock->locks, mark);
    lock->locks->highest_mark = highest_of(mark, lock->locks->highest_mark);
    if (lock_is_acquiring(lock) && mark < lock->acquiring.attempt.fence) {
        lock->acquiring.attempt.below_fence |= nodeset_of(node);
    }
    if (lock->state == LOCK_HELD && ROUND(lock)->request.op == op && mark < lock->handle.fence) {
        lock->holding.granted |= nodeset_of(node) & ROUND(lock)->voters;
    }
}

/* ---- The second round */

/* Some marks may have been at or above the proposal. Then a quorum must hold a higher one before
 * it is used, or the next holder could miss it. */
static bool needs_higher_fence(const struct lock *lock) {
    const struct round *round = ROUND(lock);
    return lock->fenced &&
           !is_quorum(round->nodes, lock->acquiring.attempt.below_fence & round->voters);
}

/* Asks whether the keys are still there, and raises their marks. After a slow vote, one node may
 * have lost its key and sat out a short guard before another had a note of our TTL. So only
 * the nodes count that have granted by now. */
static redlock_status secure_grant(struct lock *lock, int64_t now_ns) {
    struct attempt *attempt = &lock->acquiring.attempt;
    struct round *round = ROUND(lock);
    const bool was_slow = now_ns - attempt->start_ns > nodes_prompt_vote_ns(round->nodes);
    if (!was_slow && !needs_higher_fence(lock)) {
        return REDLOCK_OK;
    }
    lock_enter(lock, LOCK_SECURING);
    if (lock->fenced) {
        attempt->fence = highest_of(attempt->fence, round->highest_yes + 1);
        attempt->below_fence = round->yes;
        see_fence(lock->locks, attempt->fence);
    }
    const enum op op = TOPIC(lock)->is_reader ? OP_SHARE_EXTEND : OP_RAISE;
    attempt_open_round(lock, op, ~round->yes, now_ns);
    round_send(round, ALL_NODES, lock_command(lock, op, lock->ttl_ms, attempt->fence));
    return REDLOCK_PENDING;
}

/* ---- The vote */

void attempt_start(struct lock *lock, enum op op, enum claim claim, int64_t now_ns,
                   uint64_t wall_us) {
    struct acquiring *acquiring = &lock->acquiring;
    attempt_begin(lock, ++lock->locks->serial, now_ns, wall_us);
    if (TOPIC(lock)->label != NULL) {
        TOPIC(lock)->label->since_ms = acquiring->attempt.wall_ms;
    }
    if (lock->fenced) {
        propose_fence(lock, now_ns, wall_us);
    }
    if (attempt_open_round(lock, op, 0, now_ns)) {
        struct command command = lock_command(lock, op, lock->ttl_ms, acquiring->attempt.fence);
        command.claim = claim;
        round_send(ROUND(lock), ALL_NODES, command);
    }
    acquiring->attempt.accepts_offer = claim == CLAIM_ACCEPT;
    lock->accepting = claim == CLAIM_ACCEPT ? ROUND(lock)->pending : 0;
    if (op != lock->steps->claim) {
        acquiring->split.won = 0;
        acquiring->split.unanswered = ROUND(lock)->pending;
    }
}

void attempt_answered(struct lock *lock, uint32_t node, enum op op, const struct answer *answer) {
    struct acquiring *acquiring = &lock->acquiring;
    struct round *round = ROUND(lock);
    const bool is_yes = answer->cause == REDLOCK_NODE_OK;
    if (is_yes && lock->fenced) {
        take_mark(lock, node, op, answer->result.grant.mark);
    }
    if (!lock_is_acquiring(lock)) {
        return;
    }
    if (answer->cause == REDLOCK_NODE_TAKEN) {
        acquiring->attempt.refused |= nodeset_of(node);
        blocker_note(lock, answer);
    }
    /* A node that is full says so whether or not the key is free, and a vote that is void may have
     * taken an evicted key. */
    if (answer->cause == REDLOCK_NODE_TAKEN || answer->cause == REDLOCK_NODE_OOM ||
        answer->cause == REDLOCK_NODE_RESTARTED) {
        opposition_note(lock, node, answer);
    }
    if (op != lock->steps->claim) {
        acquiring->split.won |= is_yes ? nodeset_of(node) : 0;
        acquiring->split.unanswered &= ~nodeset_of(node);
        task_changed(TASK(lock));
    }
    /* A poll has begun since, and the causes are still this attempt's. */
    if (round->request.keeps_causes) {
        const int64_t born_before_ns = lock_born_before_ns(lock, acquiring->attempt.start_ns);
        const bool is_void = is_yes && round->nodes->at[node].born_ns >= born_before_ns;
        round->causes[node] = (uint8_t)(is_void ? REDLOCK_NODE_RESTARTED : answer->cause);
    }
}

redlock_status attempt_count_votes(struct lock *lock,
                                   redlock_status (*why_lost)(const struct round *, int64_t),
                                   int64_t now_ns) {
    struct round *round = ROUND(lock);
    const enum round_result result = round_judge(round, ALL_NODES, now_ns);
    if (result == ROUND_OPEN) {
        return REDLOCK_PENDING;
    }
    const nodeset hopeful = round->yes | (round->pending & nodes_expected(round->nodes));
    if (now_ns >= attempt_valid_until_ns(lock) &&
        is_quorum(round->nodes, hopeful & round->voters)) {
        return REDLOCK_EXPIRED;
    }
    if (lock->is_broken) {
        return REDLOCK_BROKEN;
    }
    return result == ROUND_WON ? REDLOCK_OK : why_lost(round, now_ns);
}

redlock_status attempt_judge(struct lock *lock, int64_t now_ns) {
    if (lock->state == LOCK_SECURING) {
        return attempt_count_votes(lock, round_failure, now_ns);
    }
    RETURN_UNLESS_OK(opposition_judge(lock, now_ns));
    RETURN_UNLESS_OK(attempt_count_votes(lock, round_failure, now_ns));
    return secure_grant(lock, now_ns);
}

/* Silent and disconnected nodes get the delete too: they may yet run, or have run, the SET. */
void attempt_give_back(struct lock *lock) {
    /* A slot that few nodes have granted is not for the semaphore's next waiter. */
    const bool is_split =
        lock->slots != 0 && lock->state == LOCK_PAUSED && lock->status == REDLOCK_BUSY;
    round_clean_up(ROUND(lock), RESIDUE_TOKEN, ~lock->acquiring.attempt.refused,
                   lock_command(lock, is_split ? OP_RELEASE : lock->steps->undo, 0, 0));
}
