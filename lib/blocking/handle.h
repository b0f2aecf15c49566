/* A blocking lock. The client's mutex guards all of it that is not atomic. */
#pragma once

#include <stdatomic.h>

#include "blocking/thread.h"

struct redlock_blocking_lock {
    redlock_blocking *client;
    redlock_lock *inner;          /* NULL once a cancel has released it */
    _Atomic(redlock_lock *) held; /* the same, from ACQUIRED on */
    bool has_event;
    redlock_event event;
    redlock_status status; /* at that event */
    pthread_cond_t event_changed;
    int fd;                /* or -1 */
    bool is_unseen;        /* no wait or watch has returned since the event */
    struct call *acquire;  /* until it is answered; NULL for a lock that was merely started */
    struct reentry *entry; /* NULL unless it is re-entrant */

    /* For a partition: */
    struct list in_news; /* of its member, while the program has not been told all */
    bool is_wanted;
    bool is_parting; /* its release has begun */
    struct {
        bool gain;
        bool want;
        redlock_event event;
    } told;
};

/* NULL without memory. */
redlock_blocking_lock *blocking_lock_create(redlock_blocking *client);
void blocking_lock_destroy(redlock_blocking_lock *lock);

/* Needs the mutex. */
void blocking_lock_note_event(redlock_blocking_lock *lock, redlock_lock *inner,
                              redlock_event event);

/* The callback for its inner lock, whose data it is. */
void blocking_lock_on_event(redlock_lock *inner, redlock_event event, void *data);
