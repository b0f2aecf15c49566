/* The public calls on locks. They check, tell the lock, and leave the rest to the next turn. */
#include "api/options.h"
#include "lock/acquiring.h"
#include "lock/describe.h"
#include "lock/plain.h"

redlock_status redlock_acquire(redlock_client *client, const char *name,
                               const redlock_options *options, redlock_event_cb on_event,
                               void *data, redlock_lock **lock) {
    redlock_options checked;
    struct span checked_name;
    if (lock != NULL) {
        *lock = NULL;
    }
    RETURN_UNLESS_OK(check_open(client));
    RETURN_UNLESS_OK(options_read_lock(&checked, options, &client->error));
    RETURN_UNLESS_OK(options_read_name(&checked_name, name, checked.name_length, client));
    if (on_event == NULL) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "the event callback is NULL");
    }
    if (client->locks.stats.live_locks >= client->max_locks) {
        return refuse(&client->error, REDLOCK_OVERLOADED,
                      "%u locks are alive, which is max_locks; are all being released?",
                      client->max_locks);
    }

    redlock_lock *created =
        plain_acquire(&client->locks, client->links.keyspace.prefix, checked_name, &checked,
                      on_event, data, client_now_ns(client));
    if (created == NULL) {
        return refuse(&client->error, REDLOCK_NO_MEMORY, "no memory for a lock");
    }
    if (lock != NULL) {
        *lock = created;
    }
    client->links.chores.takes_locks =
        client->links.chores.takes_locks || !span_starts_with(checked_name, "redlock:doctor:");
    if (checked.ttl_ms > client->alarms.longest_ttl_ms) {
        client->alarms.longest_ttl_ms = checked.ttl_ms;
    }
    client_wake(client);
    return REDLOCK_OK;
}

redlock_status redlock_extend(redlock_lock *lock, uint64_t ttl_ms, redlock_done_cb on_done,
                              void *data) {
    redlock_client *client = client_of(lock);
    RETURN_UNLESS_OK(check_open(client));
    RETURN_UNLESS_OK(check_ttl("TTL", ttl_ms, &client->error));
    RETURN_UNLESS_OK(
        lock->kind->extend(lock, (uint32_t)ttl_ms, client_now_ns(client), &client->error));
    lock->on_done = on_done;
    lock->done_data = data;
    client_wake(client);
    return REDLOCK_OK;
}

redlock_status redlock_release(redlock_lock *lock, redlock_done_cb on_done, void *data) {
    redlock_client *client = client_of(lock);
    if (lock->released) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "the lock has been released already");
    }
    if (client->state >= CLIENT_CLOSED) {
        lock->kind->forget(lock);
        client_collect(client);
        return REDLOCK_CLOSED;
    }
    lock->released = true;
    lock->on_done = on_done;
    lock->done_data = data;
    lock->kind->release(lock, client_now_ns(client));
    client_wake(client);
    return REDLOCK_OK;
}

uint64_t redlock_remaining_ms(const redlock_lock *lock) {
    return (uint64_t)(lock->kind->left_ns(lock, client_now_ns(client_of(lock))) / NS_PER_MS);
}

uint64_t redlock_fence(const redlock_lock *lock) {
    return lock->fence;
}

redlock_status redlock_lock_status(const redlock_lock *lock) {
    return acquiring_leader(lock->kind->plain(lock))->status;
}

redlock_cause redlock_lock_cause(const redlock_lock *lock, uint32_t node, const char **detail) {
    const struct round *round = ROUND(acquiring_leader(lock->kind->plain(lock)));
    const bool exists = node < round->nodes->count;
    const redlock_cause cause =
        exists ? (redlock_cause)round->causes[node] : REDLOCK_NODE_UNREACHABLE;
    if (detail != NULL) {
        *detail = exists ? round->nodes->at[node].details[cause] : "";
    }
    return cause;
}

const char *redlock_describe(const redlock_lock *lock) {
    redlock_client *client = client_of(lock);
    struct text text = TEXT_IN(client->description);
    lock_describe(lock->kind->plain(lock), client_now_ns(client), &text);
    return client->description;
}
