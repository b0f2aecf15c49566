#include "lock/receipt/adoption.h"

#include "lock/attempt/attempt.h"

void adoption_begin(struct lock *lock, const struct receipt *receipt) {
    receipt_put_tokens(receipt, lock->key + TOPIC(lock)->key.length);
    lock->handle.fence = receipt->fence;
    lock->acquiring.adoption.barred = ~(receipt->confirmed | receipt->healed);
    lock->acquiring.adoption.healed = receipt->healed & ~receipt->confirmed;
    if (TOPIC(lock)->label != NULL) {
        TOPIC(lock)->label->since_ms = receipt->since_ms;
    }
}

static void start(struct lock *lock, int64_t now_ns, uint64_t wall_us) {
    const struct adoption *adoption = &lock->acquiring.adoption;
    struct round *round = ROUND(lock);
    const char *old_token = lock->key + TOPIC(lock)->key.length;
    attempt_begin(lock, token_successor(old_token, ++lock->locks->successors), now_ns, wall_us);
    lock->acquiring.attempt.fence = lock->handle.fence;
    if (TOPIC(lock)->label != NULL && TOPIC(lock)->label->since_ms == 0) {
        TOPIC(lock)->label->since_ms = wall_us / 1000;
    }
    if (!attempt_open_round(lock, OP_ADOPT, adoption->barred, now_ns)) {
        return;
    }
    /* It prolongs nothing, or retries could keep a stale token alive until a guard is over. */
    struct command command = lock_command(lock, OP_ADOPT, 0, lock->handle.fence);
    round_send(round, ~adoption->healed, command);
    command.writer.takes = TAKES_NEXT_TOKEN;
    round_send(round, adoption->healed, command);
    FOR_EACH_NODE (node, round->pending & round->voters & round->nodes->connecting) {
        round->nodes->at[node].awaited_until_ns = now_ns + lock_timeout_ns(lock);
    }
}

static redlock_status judge(struct lock *lock, int64_t now_ns) {
    RETURN_UNLESS_OK(attempt_count_votes(lock, receipt_failure, now_ns));
    /* Without the guard it may not be the holder, and so gets no extension. */
    if (lock->state == LOCK_SECURING || lock->needs_no_guard) {
        return REDLOCK_OK;
    }
    lock_enter(lock, LOCK_SECURING);
    attempt_open_round(lock, OP_EXTEND, lock->acquiring.adoption.barred, now_ns);
    round_send(ROUND(lock), ALL_NODES,
               lock_command(lock, OP_EXTEND, lock->ttl_ms, lock->handle.fence));
    return REDLOCK_PENDING;
}

const struct rule adoption_rule = {.start = start, .judge_attempt = judge};
