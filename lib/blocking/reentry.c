#include "blocking/reentry.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "client/client.h"

struct reentry {
    /* A lock can outlive the thread that took it, and either of these alone is soon given out
     * again. */
    pid_t thread_id;
    pthread_t thread;
    struct span name;
    redlock_blocking_lock *lock;
    uint64_t depth;
    redlock_options options; /* of the first entry */
    char bytes[];
};

static int compare_entries(const void *left, const void *right) {
    const struct reentry *a = left;
    const struct reentry *b = right;
    const int order = a->thread_id != b->thread_id
                          ? a->thread_id - b->thread_id
                          : memcmp(&a->thread, &b->thread, sizeof a->thread);
    return order != 0 ? order : span_compare(a->name, b->name);
}

static const char *lack_of(const redlock_options *held, const redlock_options *wanted) {
    if (held->slots != wanted->slots) {
        return "with another number of slots";
    }
    if (wanted->permits > 1 && wanted->permits > held->permits) {
        return "with fewer permits";
    }
    if (held->shared && !wanted->shared) {
        return "as a reader, and a reader cannot become a writer";
    }
    if (!held->fence && wanted->fence) {
        return "without a fence";
    }
    const bool needs_longer = wanted->renew || wanted->ttl_ms > held->ttl_ms;
    return !held->renew && needs_longer ? "without renewal, and for less than this call asks"
                                        : NULL;
}

redlock_status reentry_find(redlock_blocking *client, struct span name,
                            const redlock_options *options, redlock_blocking_lock **lock,
                            redlock_error *error) {
    const struct reentry wanted = {.thread_id = gettid(), .thread = pthread_self(), .name = name};
    struct reentry *const *found = tfind(&wanted, &client->entered, compare_entries);
    if (found == NULL) {
        return REDLOCK_OK;
    }
    struct reentry *entry = *found;
    const char *lack = lack_of(&entry->options, options);
    if (lack != NULL) {
        return refuse(error, REDLOCK_BAD_ARGUMENT, "this thread holds the name %s", lack);
    }
    if (redlock_remaining_ms(entry->lock->inner) == 0) {
        return refuse(error, REDLOCK_EXPIRED,
                      "this thread has lost the lock, and has yet to release it");
    }
    entry->depth++;
    *lock = entry->lock;
    return REDLOCK_OK;
}

uint64_t reentry_extension_ms(const redlock_blocking_lock *lock, uint64_t ttl_ms) {
    const redlock_options *held = &lock->entry->options;
    const redlock_client *client = lock->client->inner;
    const int64_t held_ns = client_now_ns(client) - lock->inner->since_ns;
    const bool renews_throughout =
        held->renew &&
        (held->max_hold_ms == 0 || held_ns + ms_to_ns(ttl_ms) <= ms_to_ns(held->max_hold_ms));
    if (renews_throughout) {
        return lock->event == REDLOCK_AT_RISK ? held->ttl_ms : 0;
    }
    /* A new grant would also have lost a little to its round trips. */
    const int64_t wanted_ns = locks_validity_ns(&client->locks, (uint32_t)ttl_ms);
    return ms_to_ns(redlock_remaining_ms(lock->inner)) < wanted_ns - wanted_ns / 20 ? ttl_ms : 0;
}

bool reentry_begin(redlock_blocking_lock *lock, struct span name, const redlock_options *options) {
    struct reentry *entry = malloc(sizeof *entry + name.length);
    if (entry != NULL) {
        *entry = (struct reentry){gettid(), pthread_self(), {entry->bytes, name.length}, lock,
                                  1,        *options};
        memcpy(entry->bytes, name.bytes, name.length);
    }
    if (entry == NULL || tsearch(entry, &lock->client->entered, compare_entries) == NULL) {
        free(entry);
        return false;
    }
    lock->entry = entry;
    return true;
}

bool reentry_is_inner(const redlock_blocking_lock *lock) {
    return lock->entry != NULL && lock->entry->depth > 1;
}

bool reentry_may_detach(const redlock_blocking_lock *lock) {
    const struct reentry *entry = lock->entry;
    return entry == NULL ||
           (entry->depth == 1 && !entry->options.shared && entry->options.slots == 0);
}

void reentry_become_reader(redlock_blocking_lock *lock) {
    if (lock->entry != NULL) {
        lock->entry->options.shared = true;
    }
}

void reentry_leave(redlock_blocking_lock *lock) {
    assert(reentry_is_inner(lock));
    lock->entry->depth--;
}

void reentry_end(redlock_blocking_lock *lock) {
    if (lock->entry != NULL) {
        tdelete(lock->entry, &lock->client->entered, compare_entries);
        free(lock->entry);
        lock->entry = NULL;
    }
}
