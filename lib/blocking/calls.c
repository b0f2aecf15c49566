/* The blocking API's calls, each as a step on the client's thread and the wait for it. */
#include <stdlib.h>

#include "base/units.h"
#include "blocking/thread.h"

struct redlock_blocking_lock {
    redlock_blocking *client;
    redlock_lock *inner;
    redlock_event event;
    pthread_cond_t event_changed;
    struct call *acquire; /* until it is answered */
};

static redlock_status make_call(struct call *call) {
    RETURN_UNLESS_OK(thread_check_process(call->client, call->error));
    const int cancel_state = thread_enter(call->client);
    const redlock_status status = call_submit(call);
    thread_leave(call->client, cancel_state);
    return status;
}

static redlock_status run_set_credentials(struct call *call) {
    return redlock_client_set_credentials(call->client->inner, call->text[0], call->text[1]);
}

redlock_status redlock_blocking_set_credentials(redlock_blocking *client, const char *user,
                                                const char *password, redlock_error *error) {
    return make_call(&(struct call){
        .client = client, .run = run_set_credentials, .error = error, .text = {user, password}});
}

static redlock_status run_stats(struct call *call) {
    return redlock_client_stats(call->client->inner, call->stats);
}

redlock_status redlock_blocking_stats(redlock_blocking *client, redlock_stats *stats,
                                      redlock_error *error) {
    return make_call(
        &(struct call){.client = client, .run = run_stats, .error = error, .stats = stats});
}

static void destroy_lock(redlock_blocking_lock *lock) {
    pthread_cond_destroy(&lock->event_changed);
    free(lock);
}

static void finish_for(const redlock_lock *inner, struct call *call, redlock_status status) {
    call_finish(call, status, status == REDLOCK_OK ? "" : redlock_describe(inner));
}

static void on_event(redlock_lock *inner, redlock_event event, void *data) {
    redlock_blocking_lock *lock = data;
    redlock_blocking *client = lock->client;
    pthread_mutex_lock(&client->mutex);
    lock->event = event;
    pthread_cond_broadcast(&lock->event_changed);
    if (event == REDLOCK_ACQUIRED || event == REDLOCK_FAILED) {
        finish_for(inner, lock->acquire, redlock_lock_status(inner));
    }
    if (event == REDLOCK_FAILED) {
        redlock_release(inner, NULL, NULL);
    }
    pthread_mutex_unlock(&client->mutex);
}

static void on_done(redlock_lock *inner, redlock_status status, void *call) {
    redlock_blocking *client = ((struct call *)call)->client;
    pthread_mutex_lock(&client->mutex);
    finish_for(inner, call, status);
    pthread_mutex_unlock(&client->mutex);
}

static redlock_status run_acquire(struct call *call) {
    call->lock->acquire = call;
    return redlock_acquire(call->client->inner, call->text[0], call->options, on_event, call->lock,
                           &call->lock->inner);
}

redlock_status redlock_blocking_acquire(redlock_blocking *client, const char *name,
                                        const redlock_options *options,
                                        redlock_blocking_lock **lock, redlock_error *error) {
    *lock = NULL;
    RETURN_UNLESS_OK(thread_check_process(client, error));
    redlock_blocking_lock *created = calloc(1, sizeof *created);
    if (created == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a lock");
    }
    created->client = client;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&created->event_changed, &attributes);
    pthread_condattr_destroy(&attributes);
    struct call call = {.client = client,
                        .run = run_acquire,
                        .finishes_later = true,
                        .error = error,
                        .lock = created,
                        .text = {name},
                        .options = options};
    const int cancel_state = thread_enter(client);
    const redlock_status status = call_submit(&call);
    if (status == REDLOCK_OK) {
        client->references++;
        *lock = created;
    } else {
        destroy_lock(created);
    }
    thread_leave(client, cancel_state);
    return status;
}

uint64_t redlock_blocking_remaining_ms(const redlock_blocking_lock *lock) {
    return thread_check_process(lock->client, NULL) == REDLOCK_OK
               ? redlock_remaining_ms(lock->inner)
               : 0;
}

uint64_t redlock_blocking_fence(const redlock_blocking_lock *lock) {
    return redlock_fence(lock->inner);
}

redlock_event redlock_blocking_watch(redlock_blocking_lock *lock, redlock_event seen,
                                     uint64_t timeout_ms) {
    redlock_blocking *client = lock->client;
    if (thread_check_process(client, NULL) != REDLOCK_OK) {
        return REDLOCK_LOST;
    }
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    const int64_t end_ns = end.tv_sec * NS_PER_S + end.tv_nsec + ms_to_ns(timeout_ms);
    end = (struct timespec){end_ns / NS_PER_S, end_ns % NS_PER_S};

    const int cancel_state = thread_enter(client);
    redlock_event event = REDLOCK_LOST;
    for (bool waiting = !thread_is_calling_back(client);;) {
        /* After a pause of the whole process, the clock knows before the client's thread does. */
        event = redlock_remaining_ms(lock->inner) > 0 ? lock->event : REDLOCK_LOST;
        if (!waiting || event != seen || event == REDLOCK_LOST) {
            break;
        }
        waiting = pthread_cond_timedwait(&lock->event_changed, &client->mutex, &end) == 0;
    }
    thread_leave(client, cancel_state);
    return event;
}

static redlock_status run_extend(struct call *call) {
    return redlock_extend(call->lock->inner, call->ttl_ms, on_done, call);
}

redlock_status redlock_blocking_extend(redlock_blocking_lock *lock, uint64_t ttl_ms,
                                       redlock_error *error) {
    return make_call(&(struct call){.client = lock->client,
                                    .run = run_extend,
                                    .finishes_later = true,
                                    .error = error,
                                    .lock = lock,
                                    .ttl_ms = ttl_ms});
}

static redlock_status run_release(struct call *call) {
    return redlock_release(call->lock->inner, on_done, call);
}

redlock_status redlock_blocking_release(redlock_blocking_lock *lock, redlock_error *error) {
    redlock_blocking *client = lock->client;
    RETURN_UNLESS_OK(thread_check_process(client, error));
    struct call call = {
        .client = client, .run = run_release, .finishes_later = true, .error = error, .lock = lock};
    const int cancel_state = thread_enter(client);
    const redlock_status status = call_submit(&call);
    if (status == REDLOCK_CLOSED) {
        /* With its thread gone, the mutex is all that the async client needs. */
        thread_stop(client);
        redlock_release(lock->inner, NULL, NULL);
    }
    if (!thread_is_calling_back(client)) {
        destroy_lock(lock);
        client->references--;
    }
    thread_leave(client, cancel_state);
    return status;
}
