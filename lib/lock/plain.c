#include "lock/plain.h"

#include <stdlib.h>
#include <string.h>

#include "lock/acquiring.h"
#include "lock/attempt.h"
#include "lock/describe.h"
#include "lock/healing.h"
#include "lock/holding.h"
#include "lock/releasing.h"
#include "lock/settling.h"

static void forget(redlock_lock *handle) {
    ((struct lock *)handle)->locks->stats.live_locks--;
    task_end(&handle->task);
}

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    struct lock *lock = (struct lock *)task;
    if (lock->state == LOCK_HELD) {
        holding_start_round(lock, now_ns);
    } else {
        acquiring_start_round(lock, now_ns, wall_us);
    }
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    struct lock *lock = (struct lock *)task;
    if (answer->left_ms != 0) {
        lock_meet_key(lock, answer->left_ms);
    }
    if (command->op == OP_HEAL) {
        if (lock->state == LOCK_HELD && command->round == task->round.id) {
            healing_answered(lock, node, answer);
        }
    } else if (operations[command->op].leaves[RESIDUE_TOKEN] && command->token == lock->token) {
        attempt_answered(lock, node, command->op, answer);
    } else if (command->op == OP_LOOK && lock_is_acquiring(lock)) {
        settling_answered(lock, node, command, answer);
    } else if (counted && answer->cause == REDLOCK_NODE_ABSENT) {
        /* Even a late answer can show a node that needs healing. */
        task_changed(task);
    }
}

static int64_t decide(struct task *task, int64_t now_ns) {
    struct lock *lock = (struct lock *)task;
    return lock_is_acquiring(lock)         ? acquiring_decide(lock, now_ns)
           : lock->state == LOCK_HELD      ? holding_decide(lock, now_ns)
           : lock->state == LOCK_RELEASING ? releasing_decide(lock, now_ns)
                                           : NEVER;
}

static void log_loss(const struct lock *lock, int64_t now_ns) {
    struct log *log = lock->locks->log;
    if (lock->handle.told != REDLOCK_LOST && !TASK(lock)->scheduler->closing &&
        log_admits(log, REDLOCK_LOG_WARNING, now_ns)) {
        char line[LOG_LINE_SIZE];
        struct text text = TEXT_IN(line);
        lock_describe(lock, now_ns, &text);
        log_add(log, REDLOCK_LOG_WARNING, now_ns, "%s", line);
    }
}

static void tell_holder(struct lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    if (holding->extend == EXTEND_FINISHED) {
        holding->extend = EXTEND_NONE;
        task_notify(TASK(lock));
        handle_complete(&lock->handle,
                        lock->state == LOCK_LOST ? lock->status : holding->extend_status);
    } else if (lock->state == LOCK_LOST) {
        log_loss(lock, now_ns);
        handle_tell(&lock->handle, REDLOCK_LOST);
    } else if (holding->at_risk || lock->handle.told == REDLOCK_AT_RISK) {
        handle_tell(&lock->handle, holding->at_risk ? REDLOCK_AT_RISK : REDLOCK_RECOVERED);
    }
}

/* What to say is worked out only now, from the state and the clock, so it is never stale. */
static void tell(struct task *task, int64_t now_ns) {
    struct lock *lock = (struct lock *)task;
    if (lock->state == LOCK_GRANTED && !task->scheduler->closing) {
        acquiring_confirm(lock, now_ns);
        task_changed(task);
        if (lock->state == LOCK_HELD) {
            handle_tell(&lock->handle, REDLOCK_ACQUIRED);
        }
    } else if (lock->state == LOCK_HELD || lock->state == LOCK_LOST) {
        task_decide(task, now_ns);
        tell_holder(lock, now_ns);
    } else if (lock->state == LOCK_FAILED) {
        handle_tell(&lock->handle, REDLOCK_FAILED);
    } else if (lock->state == LOCK_RELEASED) {
        handle_complete(&lock->handle, lock->status);
        forget(&lock->handle);
    }
}

static redlock_status extend(redlock_lock *handle, uint32_t ttl_ms, int64_t now_ns,
                             redlock_error *error) {
    return holding_extend((struct lock *)handle, ttl_ms, now_ns, error);
}

static void release(redlock_lock *handle, int64_t now_ns) {
    releasing_begin((struct lock *)handle, now_ns);
}

static int64_t left_ns(const redlock_lock *handle, int64_t now_ns) {
    return validity_left_ns(&((const struct lock *)handle)->valid_until_ns, now_ns);
}

static const struct lock *itself(const redlock_lock *handle) {
    return (const struct lock *)handle;
}

static const struct task_type task_type = {start, answered, decide, tell};
static const struct lock_kind kind = {extend, release, forget, left_ns, itself};

redlock_lock *plain_acquire(struct locks *locks, struct span prefix, struct span name,
                            const redlock_options *options, redlock_event_cb on_event, void *data,
                            int64_t now_ns) {
    struct lock *lock = malloc(sizeof *lock + prefix.length + name.length);
    if (lock == NULL) {
        return NULL;
    }
    *lock = (struct lock){.handle = {.kind = &kind, .on_event = on_event, .event_data = data},
                          .locks = locks,
                          .ttl_ms = (uint32_t)options->ttl_ms,
                          .margin_ms = (uint32_t)options->margin_ms,
                          .max_hold_ms = options->max_hold_ms,
                          .renews = options->renew,
                          .fenced = options->fence};
    memcpy(mempcpy(lock->key, prefix.bytes, prefix.length), name.bytes, name.length);
    const struct span key = {lock->key, prefix.length + name.length};
    if (!task_begin(TASK(lock), &task_type, locks->scheduler, key)) {
        return NULL;
    }
    locks->stats.live_locks++;
    if (!acquiring_begin(lock, options->wait_ms, now_ns)) {
        forget(&lock->handle);
        return NULL;
    }
    return &lock->handle;
}
