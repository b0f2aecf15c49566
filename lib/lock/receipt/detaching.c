#include "lock/receipt/detaching.h"

#include <string.h>

#include "lock/hold/healing.h"
#include "lock/receipt/saving.h"
#include "lock/wait/waiter.h"

static void on_saved(const char *receipt, redlock_status status, void *data) {
    struct lock *lock = data;
    /* After a failure, the owner's work may still rely on every key. */
    const nodeset unneeded = status == REDLOCK_OK ? ~lock->detaching.named : 0;
    round_clean_up(ROUND(lock), RESIDUE_TOKEN, unneeded, lock_command(lock, OP_RELEASE, 0, 0));
    lock_enter(lock, LOCK_RELEASED);
    lock->status = status;
    lock->detaching.on_receipt(receipt, status, lock->handle.done_data);
    task_notify(TASK(lock));
}

void detaching_fail(struct lock *lock) {
    on_saved(NULL, REDLOCK_NO_MEMORY, lock);
}

static void fill_in(struct receipt *receipt, struct lock *lock, const struct keyspace *keyspace) {
    const struct topic *topic = TOPIC(lock);
    receipt->ttl_ms = lock->ttl_ms;
    receipt->fence = lock->handle.fence;
    receipt->confirmed = ROUND(lock)->nodes->all;
    keyspace_token(keyspace, lock->token, receipt->token);
    keyspace_token(keyspace, token_successor(receipt->token, ++lock->locks->successors),
                   receipt->next_token);
    receipt->name_length = topic->key.length - keyspace->prefix.length;
    memcpy(receipt->name, topic->key.bytes + keyspace->prefix.length, receipt->name_length);
    if (topic->label != NULL) {
        receipt->since_ms = topic->label->since_ms;
        span_copy(receipt->owner, sizeof receipt->owner, span_of(topic->label->text));
    }
}

redlock_status detaching_begin(struct lock *lock, const struct keyspace *keyspace,
                               redlock_receipt_cb on_receipt, int64_t now_ns, uint64_t wall_us,
                               redlock_error *error) {
    const int64_t left_ns = validity_left_ns(&lock->valid_until_ns, now_ns);
    if (left_ns == 0) {
        return refuse(error, REDLOCK_EXPIRED, "the lock is not held");
    }
    struct receipt receipt = {
        .detached_ms = wall_us / 1000,
        .rest_ms = (uint64_t)(later(lock->holding.rests_until_ns - now_ns, 0) / NS_PER_MS)};
    fill_in(&receipt, lock, keyspace);
    /* Nobody will be there to hear that a heal has come late. */
    const nodeset carried = healing_carried(lock) & ~healing_awaited(lock);
    atomic_store(&lock->valid_until_ns, 0);
    lock_enter(lock, LOCK_DETACHING);
    task_drop_round(TASK(lock));
    waiter_leave_queues(lock);
    lock->handle.on_done = NULL;
    lock->handle.is_detached = true;
    lock->detaching = (struct detaching){.on_receipt = on_receipt};
    lock->detaching.has_begun =
        saving_begin(&(struct saving_request){.locks = lock->locks,
                                              .keyspace = keyspace,
                                              .receipt = &receipt,
                                              .ttl_ms = lock->ttl_ms,
                                              .now_ns = now_ns,
                                              .valid_until_ns = now_ns + left_ns,
                                              .carried = carried,
                                              .on_receipt = on_saved,
                                              .data = lock,
                                              .named = &lock->detaching.named});
    task_notify(TASK(lock));
    return REDLOCK_OK;
}
