#include "lock/releasing.h"

#include "lock/acquiring.h"
#include "lock/waiting.h"

static void become_released(struct lock *lock, redlock_status status) {
    lock_enter(lock, LOCK_RELEASED);
    lock->status = status;
    task_notify(TASK(lock));
}

void releasing_begin(struct lock *lock, int64_t now_ns) {
    struct round *round = ROUND(lock);
    if (lock_is_acquiring(lock)) {
        acquiring_cancel(lock);
    }
    if (lock->state != LOCK_HELD && lock->state != LOCK_LOST) {
        become_released(lock, REDLOCK_OK);
        return;
    }
    lock->status =
        validity_left_ns(&lock->valid_until_ns, now_ns) > 0 ? REDLOCK_OK : REDLOCK_EXPIRED;
    const int64_t rest_ms =
        lock->status == REDLOCK_OK ? (lock->holding.rests_until_ns - now_ns) / NS_PER_MS : 0;
    atomic_store(&lock->valid_until_ns, 0);
    lock_enter(lock, LOCK_RELEASING);
    task_drop_round(TASK(lock));
    task_changed(TASK(lock));
    /* A heal may have left it in a queue, where its own release would offer it the key. */
    waiting_leave_queues(lock);

    const int64_t backlog_ns = BACKLOG_TIMEOUTS * TASK(lock)->scheduler->timeout_ns;
    round_open(round, (struct request){.op = rest_ms > 0 ? OP_REST : lock->steps->release,
                                       .deadline_ns = now_ns + backlog_ns,
                                       .born_before_ns = NEVER});
    round->pending = round->reachable;
    FOR_EACH_NODE (node, round->reachable & ~round->residue[RESIDUE_TOKEN]) {
        round_record(round, node, &(struct answer){.cause = REDLOCK_NODE_ABSENT});
    }
    struct command command = lock_command(lock, round->request.op, (uint32_t)later(rest_ms, 0), 0);
    command.round = round->id;
    round_clean_up(round, RESIDUE_TOKEN, ALL_NODES, command);
}

int64_t releasing_decide(struct lock *lock, int64_t now_ns) {
    struct round *round = ROUND(lock);
    const struct nodes *nodes = round->nodes;
    const bool was_gone = !is_quorum(nodes, nodes->all & ~round->no);
    if (!is_quorum(nodes, round->yes) && !was_gone && round_awaited(round, now_ns) != 0) {
        return round->request.deadline_ns;
    }
    round_end(round, now_ns);
    if (lock->status == REDLOCK_EXPIRED || was_gone) {
        become_released(lock, REDLOCK_EXPIRED);
    } else if (is_quorum(nodes, round->yes | round->no)) {
        become_released(lock, REDLOCK_OK);
    } else {
        become_released(lock, REDLOCK_UNCONFIRMED);
    }
    return NEVER;
}
