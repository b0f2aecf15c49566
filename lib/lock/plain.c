#include "lock/plain.h"

#include <stdlib.h>
#include <string.h>

#include "lock/acquiring.h"
#include "lock/attempt.h"
#include "lock/describe.h"
#include "lock/detaching.h"
#include "lock/healing.h"
#include "lock/holding.h"
#include "lock/opposition.h"
#include "lock/receipt.h"
#include "lock/releasing.h"
#include "lock/restoring.h"
#include "lock/rival.h"
#include "lock/settling.h"
#include "protocol/keys.h"

static void forget(redlock_lock *handle) {
    rival_forget((struct lock *)handle);
    handle_end(handle, ((struct lock *)handle)->locks);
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
    if (answer->left_ms != 0 && rival_holds(answer)) {
        lock_meet_key(lock, answer->left_ms);
    }
    if (counted && answer->cause == REDLOCK_NODE_OK && lock->state == LOCK_HELD) {
        restoring_note_vote(lock, node);
    }
    if (answer->cause == REDLOCK_NODE_ABSENT && answer->number == EXTENSION_SEALED) {
        holding_meet_seal(lock);
    } else if (command->op == lock->steps->heal) {
        if (lock->state == LOCK_HELD && command->flag) {
            restoring_answered(lock, node, answer);
        } else if (lock->state == LOCK_HELD && command->round == task->round.id) {
            healing_answered(lock, node, answer);
        }
    } else if (operations[command->op].leaves[RESIDUE_TOKEN] && command->token == lock->token) {
        attempt_answered(lock, node, command->op, answer);
    } else if (command->op == OP_LOOK && command->is_aside) {
        if (lock->state == LOCK_ATTEMPTING && command->round == task->round.id) {
            opposition_answered(lock, node, answer);
        }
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

static void tell_holder(struct lock *lock, int64_t now_ns) {
    struct holding *holding = &lock->holding;
    if (holding->extend == EXTEND_FINISHED) {
        holding->extend = EXTEND_NONE;
        task_notify(TASK(lock));
        const redlock_status status =
            lock->state == LOCK_LOST ? lock->status : holding->extend_status;
        /* Programs of release 1.0 know a lost lock by this one status. */
        handle_complete(&lock->handle, status == REDLOCK_BROKEN ? REDLOCK_EXPIRED : status);
    } else if (lock->state == LOCK_LOST) {
        handle_tell(&lock->handle, lock->locks, REDLOCK_LOST, now_ns);
    } else if (holding->at_risk || lock->handle.told == REDLOCK_AT_RISK) {
        handle_tell(&lock->handle, lock->locks,
                    holding->at_risk ? REDLOCK_AT_RISK : REDLOCK_RECOVERED, now_ns);
    }
}

/* What to say is worked out only now, from the state and the clock, so it is never stale. */
static void tell(struct task *task, int64_t now_ns) {
    struct lock *lock = (struct lock *)task;
    if (lock->state == LOCK_GRANTED && !task->scheduler->closing) {
        acquiring_confirm(lock, now_ns);
        task_changed(task);
        if (lock->state == LOCK_HELD) {
            handle_tell(&lock->handle, lock->locks, REDLOCK_ACQUIRED, now_ns);
        }
    } else if (lock->state == LOCK_HELD || lock->state == LOCK_LOST) {
        task_decide(task, now_ns);
        tell_holder(lock, now_ns);
    } else if (lock->state == LOCK_FAILED) {
        handle_tell(&lock->handle, lock->locks, REDLOCK_FAILED, now_ns);
    } else if (lock->state == LOCK_DETACHING && !lock->detaching.has_begun) {
        detaching_fail(lock);
    } else if (lock->state == LOCK_RELEASED) {
        handle_released(&lock->handle, lock->locks, lock->status);
        forget(&lock->handle);
    }
}

static void reborn(struct task *task, nodeset nodes) {
    struct lock *lock = (struct lock *)task;
    if (lock->state == LOCK_HELD) {
        restoring_note_births(lock, nodes);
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

static redlock_status status_of(const redlock_lock *handle) {
    return acquiring_leader((const struct lock *)handle)->status;
}

static const struct round *round_of(const redlock_lock *handle) {
    return ROUND(acquiring_leader((const struct lock *)handle));
}

static void describe(const redlock_lock *handle, int64_t now_ns, struct text *text) {
    const struct lock *lock = (const struct lock *)handle;
    add_key(text, TOPIC(lock)->is_reader ? "shared lock" : "lock", TOPIC(lock)->key);
    const char *failure = lock->steps->first == OP_ADOPT ? "was not adopted" : "was not acquired";
    describe_state(handle, lock->state == LOCK_FAILED ? failure : NULL, now_ns, text);
    describe_status(status_of(handle), lock, now_ns, text);
    describe_causes(round_of(handle), text);
}

static const struct task_type task_type = {start, answered, decide, tell, reborn};
static const struct lock_kind kind = {extend,    release,  forget,  left_ns,
                                      status_of, round_of, describe};

static const struct steps *steps_for(const struct lock_request *request, bool has_label) {
    static const struct steps writer[] = {
        {OP_SET, OP_CLAIM, OP_EXTEND, OP_HEAL, OP_RELEASE},
        {OP_FENCED, OP_CLAIM, OP_EXTEND, OP_HEAL, OP_RELEASE},
        {OP_TAKE, OP_CLAIM, OP_EXTEND, OP_HEAL, OP_RELEASE},
    };
    static const struct steps reader = {OP_SHARE, OP_SHARE_CLAIM, OP_SHARE_EXTEND, OP_SHARE_HEAL,
                                        OP_SHARE_RELEASE};
    static const struct steps adopter = {OP_ADOPT, OP_CLAIM, OP_EXTEND, OP_HEAL, OP_RELEASE};
    return request->receipt != NULL   ? &adopter
           : request->options->shared ? &reader
                                      : &writer[has_label ? 2 : request->options->fence];
}

static void take_receipt(struct lock *lock, const struct receipt *receipt) {
    receipt_put_tokens(receipt, lock->key + TOPIC(lock)->key.length);
    lock->handle.fence = receipt->fence;
    lock->acquiring.barred = ROUND(lock)->nodes->all & ~(receipt->confirmed | receipt->healed);
    lock->acquiring.healed = receipt->healed & ~receipt->confirmed;
    if (TOPIC(lock)->label != NULL) {
        TOPIC(lock)->label->since_ms = receipt->since_ms;
    }
}

redlock_status plain_detach(redlock_lock *handle, const struct keyspace *keyspace,
                            redlock_receipt_cb on_receipt, int64_t now_ns, uint64_t wall_us,
                            redlock_error *error) {
    struct lock *lock = (struct lock *)handle;
    return handle->kind == &kind && !TOPIC(lock)->is_reader
               ? detaching_begin(lock, keyspace, on_receipt, now_ns, wall_us, error)
               : refuse(error, REDLOCK_BAD_ARGUMENT,
                        "only an exclusive lock of one name can be detached, and not a group, a "
                        "slot or a reader");
}

redlock_lock *plain_acquire(const struct lock_request *request, struct span name) {
    const redlock_options *options = request->options;
    const struct span prefix = request->prefix;
    char label[VALUE_MAX];
    struct text text = TEXT_IN(label);
    if (options->owner != NULL || options->slots != 0) {
        text_add(&text, "%u:%u:%s", options->slots, request->group_size,
                 options->owner != NULL ? options->owner : "");
    }
    const size_t size = sizeof(struct lock) + prefix.length + name.length +
                        (request->receipt != NULL ? RECEIPT_TOKENS_SIZE : 0);
    struct lock *lock = malloc(text.length > 0 ? label_end(size, text.length) : size);
    if (lock == NULL) {
        return NULL;
    }
    *lock = (struct lock){.locks = request->locks,
                          .steps = steps_for(request, text.length > 0),
                          .ttl_ms = (uint32_t)options->ttl_ms,
                          .margin_ms = (uint32_t)options->margin_ms,
                          .max_hold_ms = options->max_hold_ms,
                          .min_hold_ms = (uint32_t)options->min_hold_ms,
                          .renews = options->renew,
                          .fenced = options->fence};
    memcpy(mempcpy(lock->key, prefix.bytes, prefix.length), name.bytes, name.length);
    const struct span key = {lock->key, prefix.length + name.length};
    if (!handle_begin(&lock->handle, &kind, &task_type, request, key)) {
        return NULL;
    }
    TOPIC(lock)->is_reader = options->shared;
    if (text.length > 0) {
        topic_add_label(TOPIC(lock), size, (struct span){label, text.length});
    }
    if (request->receipt != NULL) {
        take_receipt(lock, request->receipt);
    }
    if (!acquiring_begin(lock, options->wait_ms, request->now_ns)) {
        forget(&lock->handle);
        return NULL;
    }
    return &lock->handle;
}
