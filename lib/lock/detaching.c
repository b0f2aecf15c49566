#include "lock/detaching.h"

#include <string.h>

#include "lock/receipt.h"
#include "lock/waiting.h"

static void give_receipt(redlock_lock *handle, redlock_status status, void *data) {
    const struct lock *lock = (const struct lock *)handle;
    const struct detaching *detaching = &lock->detaching;
    const struct topic *topic = TOPIC(lock);
    const struct span prefix = detaching->keyspace->prefix;
    struct receipt receipt = {.ttl_ms = lock->ttl_ms,
                              .fence = handle->fence,
                              .detached_ms = detaching->wall_ms,
                              .rest_ms = detaching->rest_ms,
                              .confirmed = detaching->confirmed,
                              .name_length = topic->key.length - prefix.length};
    keyspace_token(detaching->keyspace, detaching->token, receipt.token);
    memcpy(receipt.name, topic->key.bytes + prefix.length, receipt.name_length);
    if (topic->label != NULL) {
        const size_t skipped = strlen("0:0:");
        receipt.since_ms = topic->label->since_ms;
        span_copy(receipt.owner, sizeof receipt.owner,
                  (struct span){topic->label->text + skipped, topic->label->length - skipped});
    }
    char text[REDLOCK_RECEIPT_SIZE];
    receipt_write(&receipt, ROUND(lock)->nodes, prefix, text);
    detaching->on_receipt(status == REDLOCK_OK ? text : NULL, status, data);
}

redlock_status detaching_begin(struct lock *lock, const struct keyspace *keyspace,
                               redlock_receipt_cb on_receipt, int64_t now_ns,
                               redlock_error *error) {
    const int64_t left_ns = validity_left_ns(&lock->valid_until_ns, now_ns);
    if (left_ns == 0) {
        return refuse(error, REDLOCK_EXPIRED, "the lock is not held");
    }
    atomic_store(&lock->valid_until_ns, 0);
    lock_enter(lock, LOCK_DETACHING);
    lock->detaching = (struct detaching){
        .token = ++lock->locks->serial,
        .valid_until_ns = now_ns + left_ns,
        .rest_ms = (uint64_t)(later(lock->holding.rests_until_ns - now_ns, 0) / NS_PER_MS),
        .on_receipt = on_receipt,
        .keyspace = keyspace};
    lock->handle.on_done = give_receipt;
    task_drop_round(TASK(lock));
    task_queue(TASK(lock), PRIORITY_EXTENSION);
    task_changed(TASK(lock));
    return REDLOCK_OK;
}

void detaching_start_round(struct lock *lock, int64_t now_ns, uint64_t wall_us) {
    struct detaching *detaching = &lock->detaching;
    detaching->wall_ms = wall_us / 1000;
    /* Every node that confirms is one more that the adopter can do without. */
    const int64_t deadline_ns = earlier(now_ns + TASK(lock)->scheduler->timeout_ns,
                                        now_ns + (detaching->valid_until_ns - now_ns) / 2);
    round_open(ROUND(lock), (struct request){.op = OP_DETACH,
                                             .deadline_ns = deadline_ns,
                                             .born_before_ns = lock_born_before_ns(lock, now_ns)});
    round_send(
        ROUND(lock), ALL_NODES,
        (struct command){.token = detaching->token, .number = lock->token, .ttl_ms = lock->ttl_ms});
}

static void finish(struct lock *lock, redlock_status status) {
    struct detaching *detaching = &lock->detaching;
    struct round *round = ROUND(lock);
    task_drop_round(TASK(lock));
    detaching->confirmed = status == REDLOCK_OK ? round->yes & round->voters : 0;
    waiting_leave_queues(lock);
    round_clean_up(round, RESIDUE_TOKEN, ~detaching->confirmed,
                   lock_command(lock, OP_RELEASE, 0, 0));
    round_clean_up(round, RESIDUE_DETACHED, ~detaching->confirmed,
                   (struct command){.op = OP_RELEASE, .token = detaching->token});
    lock_enter(lock, LOCK_RELEASED);
    lock->status = status;
    task_notify(TASK(lock));
}

int64_t detaching_decide(struct lock *lock, int64_t now_ns) {
    const struct round *round = ROUND(lock);
    if (TASK(lock)->scheduler->closing || now_ns >= lock->detaching.valid_until_ns) {
        finish(lock, TASK(lock)->scheduler->closing ? REDLOCK_CLOSED : REDLOCK_EXPIRED);
        return NEVER;
    }
    if (!round->running || round_awaited(round, now_ns) != 0) {
        return round->running ? round->request.deadline_ns : lock->detaching.valid_until_ns;
    }
    finish(lock, is_quorum(round->nodes, round->yes & round->voters) && !lock->is_broken
                     ? REDLOCK_OK
                     : lock_why_gone(lock, now_ns));
    return NEVER;
}
