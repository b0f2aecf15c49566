/* Giving a lock up, from any state. */
#include "lock/lock.h"

#include <assert.h>

/* Silent and disconnected nodes get the delete too: they may yet run, or have run, the SET. */
static void delete_token(redlock_lock *lock, nodeset wanted, uint32_t round) {
    const struct command command = {
        .topic = &lock->topic,
        .op = OP_RELEASE,
        .token = lock->token,
        .round = round,
    };
    round_clean_up(lock, &command, lock->stakes, wanted);
    lock->stakes = 0;
}

void release_attempt(redlock_lock *lock) {
    delete_token(lock, ~lock->refused, 0);
}

static void become_released(redlock_lock *lock, redlock_status status) {
    assert(lock->state == LOCK_RELEASING);
    lock->state = LOCK_RELEASED;
    lock->status = status;
    lock_notify(lock);
}

void core_release(redlock_lock *lock, redlock_done_cb on_done, void *data, int64_t now_ns) {
    struct core *core = lock->core;
    struct round *round = &lock->round;
    assert(lock->state != LOCK_RELEASING && lock->state != LOCK_RELEASED);
    const bool was_held = lock->state == LOCK_HELD || lock->state == LOCK_LOST;
    lock->status = validity_left_ns(lock, now_ns) > 0 ? REDLOCK_OK : REDLOCK_EXPIRED;
    atomic_store(&lock->holding.valid_until_ns, 0);
    lock->state = LOCK_RELEASING;
    lock->on_done = on_done;
    lock->done_data = data;
    list_remove(&lock->in_dispatch);
    list_remove(&lock->in_notices);
    lock_changed(lock);

    if (!was_held) {
        wait_leave(lock);
        release_attempt(lock);
        become_released(lock, REDLOCK_OK);
        return;
    }
    round_open(lock, OP_RELEASE, now_ns, now_ns + PATIENCE * core->config.timeout_ns, NEVER);
    round->pending = round->reachable;
    FOR_EACH_NODE (node, round->reachable & ~lock->stakes) {
        round_record(lock, node, (struct answer){.cause = REDLOCK_NODE_ABSENT});
    }
    delete_token(lock, core->roster.all, round->id);
}

int64_t release_advance(redlock_lock *lock, int64_t now_ns) {
    struct core *core = lock->core;
    const struct roster *roster = &core->roster;
    const struct round *round = &lock->round;
    const bool deleted = roster_is_quorum(roster, round->yes);
    const bool was_gone = !roster_is_quorum(roster, roster->all & ~round->no);
    if (!deleted && !was_gone && round_awaited(lock, now_ns) != 0) {
        return round->deadline_ns;
    }
    round_end(lock, now_ns);
    if (lock->status == REDLOCK_EXPIRED || was_gone) {
        become_released(lock, REDLOCK_EXPIRED);
    } else if (roster_is_quorum(roster, round->yes | round->no)) {
        core->stats.released++;
        become_released(lock, REDLOCK_OK);
    } else {
        core->stats.releases_unconfirmed++;
        become_released(lock, REDLOCK_UNCONFIRMED);
    }
    return NEVER;
}
