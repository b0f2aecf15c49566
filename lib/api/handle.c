/* The public calls on locks. They check, tell the core, and leave the rest to the next turn. */
#include <inttypes.h>

#include "api/options.h"
#include "client/client.h"
#include "lock/lock.h"

static void warn_of_short_guard(redlock_client *client, uint64_t ttl_ms) {
    const uint64_t guard_ms = client->core.config.guard_ms;
    if (guard_ms != 0 && ttl_ms > guard_ms && !client->warned_of_guard) {
        client->warned_of_guard = true;
        log_add(&client->log, REDLOCK_LOG_UNSAFE, client_now_ns(client),
                "a TTL of %" PRIu64 " ms exceeds the restart guard of %" PRIu64
                " ms: a node's restart could let in a second holder",
                ttl_ms, guard_ms);
    }
}

redlock_status redlock_acquire(redlock_client *client, const char *name,
                               const redlock_options *options, redlock_event_cb on_event,
                               void *data, redlock_lock **lock) {
    redlock_error *error = &client->error;
    redlock_options checked;
    struct span checked_name;
    if (lock != NULL) {
        *lock = NULL;
    }
    redlock_status status = client_check_open(client);
    if (status == REDLOCK_OK) {
        status = options_read_lock(&checked, options, error);
    }
    if (status == REDLOCK_OK) {
        status =
            options_read_name(&checked_name, name, checked.name_length, &client->keyspace, error);
    }
    if (status != REDLOCK_OK) {
        return status;
    }
    if (on_event == NULL) {
        return refuse(error, REDLOCK_BAD_ARGUMENT, "the event callback is NULL");
    }
    if (client->core.timers.count >= client->max_locks) {
        return refuse(error, REDLOCK_OVERLOADED,
                      "%" PRIu32 " locks are alive, which is max_locks; are all being released?",
                      client->max_locks);
    }

    redlock_lock *created = core_acquire(&client->core, client->keyspace.prefix, checked_name,
                                         &checked, on_event, data, client_now_ns(client));
    if (created == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a lock");
    }
    if (lock != NULL) {
        *lock = created;
    }
    warn_of_short_guard(client, checked.ttl_ms);
    client_wake(client);
    return REDLOCK_OK;
}

redlock_status redlock_extend(redlock_lock *lock, uint64_t ttl_ms, redlock_done_cb on_done,
                              void *data) {
    redlock_client *client = client_of(lock->core);
    redlock_error *error = &client->error;
    redlock_status status = client_check_open(client);
    if (status == REDLOCK_OK) {
        status = options_check_ttl("TTL", ttl_ms, error);
    }
    if (status != REDLOCK_OK) {
        return status;
    }
    if (!guard_covers(lock, ttl_ms)) {
        return refuse(error, REDLOCK_BAD_ARGUMENT,
                      "%" PRIu64 " ms exceeds both the lock's TTL and the restart guard; set "
                      "restart_guard_ms to the longest TTL of this name, in every client",
                      ttl_ms);
    }
    if (redlock_remaining_ms(lock) == 0) {
        return refuse(error, REDLOCK_EXPIRED, "the lock is not held");
    }
    if (lock->holding.extend_ttl_ms != 0) {
        return refuse(error, REDLOCK_OVERLOADED, "the lock is being extended already");
    }
    core_extend(lock, (uint32_t)ttl_ms, on_done, data);
    client_wake(client);
    return REDLOCK_OK;
}

redlock_status redlock_release(redlock_lock *lock, redlock_done_cb on_done, void *data) {
    redlock_client *client = client_of(lock->core);
    if (lock->state == LOCK_RELEASING || lock->state == LOCK_RELEASED) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "the lock has been released already");
    }
    if (client->state >= CLIENT_CLOSED) {
        core_forget(lock);
        client_collect(client);
        return REDLOCK_CLOSED;
    }
    core_release(lock, on_done, data, client_now_ns(client));
    client_wake(client);
    return REDLOCK_OK;
}

uint64_t redlock_remaining_ms(const redlock_lock *lock) {
    const int64_t now_ns = client_now_ns(client_of(lock->core));
    return (uint64_t)(validity_left_ns(lock, now_ns) / NS_PER_MS);
}

uint64_t redlock_fence(const redlock_lock *lock) {
    return lock->holding.fence;
}

redlock_status redlock_lock_status(const redlock_lock *lock) {
    return lock->state == LOCK_SEEKING ? lock_witness(lock)->status : lock->status;
}
