/* Callers queue requests and sleep; the client's thread runs them on the async API.
 *
 * One mutex guards everything that both sides touch. The client's thread does not hold it while
 * it calls the application, nor a caller while it sleeps. */
#include <redlock/blocking.h>

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <uv.h>

#include "base/list.h"
#include "base/text.h"
#include "base/units.h"

struct redlock_blocking {
    pthread_mutex_t mutex;
    pthread_cond_t state_changed;
    enum { RUNNING, STOPPING, STOPPED, JOINED } state;
    uint64_t references; /* the owner, each lock, and each call in progress */
    struct list requests;
    pthread_t thread;
    uv_loop_t loop;
    uv_async_t doorbell;
    redlock_client *inner;
};

/* Lives on the stack of the thread that waits for it. */
struct request {
    struct list in_queue;
    redlock_status (*run)(struct request *request); /* an error, or REDLOCK_OK once started */
    redlock_blocking *client;
    redlock_blocking_lock *lock;
    const char *text[2];
    const redlock_options *options;
    redlock_stats *stats;
    uint64_t ttl_ms;

    pthread_cond_t finished;
    bool is_finished;
    redlock_status status;
    redlock_error *error;
};

struct redlock_blocking_lock {
    redlock_blocking *client;
    redlock_lock *inner;
    redlock_event event;
    pthread_cond_t event_changed;
    struct request *acquire; /* until it is answered */
};

static void init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void destroy_client(redlock_blocking *client) {
    pthread_cond_destroy(&client->state_changed);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

/* Returns what leave needs. A cancelled thread would take the mutex and its request with it. */
static int enter(redlock_blocking *client) {
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&client->mutex);
    client->references++;
    return cancel_state;
}

static void leave(redlock_blocking *client, int cancel_state) {
    const bool last = --client->references == 0;
    pthread_mutex_unlock(&client->mutex);
    if (last) {
        destroy_client(client);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

static void destroy_lock(redlock_blocking_lock *lock) {
    pthread_cond_destroy(&lock->event_changed);
    free(lock);
}

/* ---- On the client's thread. Callbacks take the mutex; the rest is called with it. */

static void finish(struct request *request, redlock_status status, const char *message) {
    request->status = status == REDLOCK_OK ? status : refuse(request->error, status, "%s", message);
    request->is_finished = true;
    pthread_cond_signal(&request->finished);
}

static void finish_for_lock(struct request *request, redlock_status status) {
    finish(request, status, status == REDLOCK_OK ? "" : redlock_describe(request->lock->inner));
}

static void on_event(redlock_lock *inner, redlock_event event, void *data) {
    redlock_blocking_lock *lock = data;
    redlock_blocking *client = lock->client;
    pthread_mutex_lock(&client->mutex);
    lock->event = event;
    pthread_cond_broadcast(&lock->event_changed);
    if (event == REDLOCK_ACQUIRED || event == REDLOCK_FAILED) {
        finish_for_lock(lock->acquire, redlock_lock_status(inner));
    }
    if (event == REDLOCK_FAILED) {
        redlock_release(inner, NULL, NULL);
    }
    pthread_mutex_unlock(&client->mutex);
}

static void on_done(redlock_lock *inner, redlock_status status, void *data) {
    (void)inner;
    struct request *request = data;
    redlock_blocking *client = request->client;
    pthread_mutex_lock(&client->mutex);
    finish_for_lock(request, status);
    pthread_mutex_unlock(&client->mutex);
}

static redlock_status run_acquire(struct request *request) {
    request->lock->acquire = request;
    return redlock_acquire(request->client->inner, request->text[0], request->options, on_event,
                           request->lock, &request->lock->inner);
}

static redlock_status run_extend(struct request *request) {
    return redlock_extend(request->lock->inner, request->ttl_ms, on_done, request);
}

static redlock_status run_release(struct request *request) {
    return redlock_release(request->lock->inner, on_done, request);
}

static redlock_status finish_at_once(struct request *request, redlock_status status) {
    if (status == REDLOCK_OK) {
        finish(request, status, "");
    }
    return status;
}

static redlock_status run_set_credentials(struct request *request) {
    return finish_at_once(request, redlock_client_set_credentials(
                                       request->client->inner, request->text[0], request->text[1]));
}

static redlock_status run_stats(struct request *request) {
    return finish_at_once(request, redlock_client_stats(request->client->inner, request->stats));
}

static void on_doorbell(uv_async_t *doorbell) {
    redlock_blocking *client = doorbell->data;
    pthread_mutex_lock(&client->mutex);
    while (!list_alone(&client->requests)) {
        struct request *request =
            CONTAINER_OF(list_shift(&client->requests), struct request, in_queue);
        const redlock_status status = request->run(request);
        if (status != REDLOCK_OK) {
            finish(request, status, redlock_client_error(client->inner));
        }
    }
    if (client->state == STOPPING) {
        redlock_client_close(client->inner, NULL, NULL);
        uv_close((uv_handle_t *)doorbell, NULL);
    }
    pthread_mutex_unlock(&client->mutex);
}

static void *run_thread(void *data) {
    redlock_blocking *client = data;
    uv_run(&client->loop, UV_RUN_DEFAULT);
    uv_loop_close(&client->loop);
    pthread_mutex_lock(&client->mutex);
    client->state = STOPPED;
    pthread_cond_broadcast(&client->state_changed);
    pthread_mutex_unlock(&client->mutex);
    return NULL;
}

/* ---- On the callers' threads. */

/* These three need the mutex. */

static bool is_in_callback(const redlock_blocking *client) {
    return client->state <= STOPPING && pthread_equal(pthread_self(), client->thread);
}

static redlock_status submit(struct request *request) {
    redlock_blocking *client = request->client;
    if (is_in_callback(client)) {
        return refuse(request->error, REDLOCK_BAD_ARGUMENT,
                      "a callback cannot wait for its client");
    }
    if (client->state != RUNNING) {
        return refuse(request->error, REDLOCK_CLOSED, "the client has been closed");
    }
    init_condition(&request->finished);
    list_init(&request->in_queue);
    list_append(&client->requests, &request->in_queue);
    uv_async_send(&client->doorbell);
    while (!request->is_finished) {
        pthread_cond_wait(&request->finished, &client->mutex);
    }
    pthread_cond_destroy(&request->finished);
    return request->status;
}

static void stop_thread(redlock_blocking *client) {
    if (client->state == RUNNING) {
        client->state = STOPPING;
        uv_async_send(&client->doorbell);
    }
    while (client->state == STOPPING) {
        pthread_cond_wait(&client->state_changed, &client->mutex);
    }
    if (client->state == STOPPED) {
        pthread_join(client->thread, NULL);
        client->state = JOINED;
    }
}

static redlock_status call(struct request *request) {
    const int cancel_state = enter(request->client);
    const redlock_status status = submit(request);
    leave(request->client, cancel_state);
    return status;
}

static int start_thread(redlock_blocking *client) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&client->mutex);
    const int error = pthread_create(&client->thread, NULL, run_thread, client);
    pthread_mutex_unlock(&client->mutex);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return uv_translate_sys_error(error);
}

/* On failure the loop has been closed. */
static redlock_status start(redlock_blocking *client, const redlock_client_options *options,
                            redlock_error *error) {
    int failure = uv_loop_init(&client->loop);
    if (failure != 0) {
        return refuse(error, REDLOCK_NO_MEMORY, "cannot make a loop: %s", uv_strerror(failure));
    }
    redlock_status status = REDLOCK_OK;
    failure = uv_async_init(&client->loop, &client->doorbell, on_doorbell);
    if (failure == 0) {
        client->doorbell.data = client;
        status = redlock_client_open(&client->loop, options, &client->inner, error);
        if (status == REDLOCK_OK) {
            failure = start_thread(client);
            if (failure == 0) {
                return REDLOCK_OK;
            }
            redlock_client_close(client->inner, NULL, NULL);
        }
        uv_close((uv_handle_t *)&client->doorbell, NULL);
    }
    uv_run(&client->loop, UV_RUN_DEFAULT);
    uv_loop_close(&client->loop);
    return failure == 0 ? status
                        : refuse(error, REDLOCK_NO_MEMORY, "cannot start the client's thread: %s",
                                 uv_strerror(failure));
}

redlock_status redlock_blocking_open(const redlock_client_options *options,
                                     redlock_blocking **client, redlock_error *error) {
    *client = NULL;
    redlock_blocking *opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a client");
    }
    pthread_mutex_init(&opened->mutex, NULL);
    init_condition(&opened->state_changed);
    list_init(&opened->requests);
    opened->references = 1;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const redlock_status status = start(opened, options, error);
    pthread_setcancelstate(cancel_state, NULL);
    if (status != REDLOCK_OK) {
        destroy_client(opened);
        return status;
    }
    *client = opened;
    return REDLOCK_OK;
}

static void close_client(redlock_blocking *client, bool disown) {
    const int cancel_state = enter(client);
    if (!is_in_callback(client)) {
        stop_thread(client);
        client->references -= disown;
    }
    leave(client, cancel_state);
}

void redlock_blocking_close(redlock_blocking *client) {
    close_client(client, false);
}

void redlock_blocking_free(redlock_blocking *client) {
    if (client != NULL) {
        close_client(client, true);
    }
}

redlock_status redlock_blocking_set_credentials(redlock_blocking *client, const char *user,
                                                const char *password, redlock_error *error) {
    return call(&(struct request){
        .run = run_set_credentials, .client = client, .text = {user, password}, .error = error});
}

redlock_status redlock_blocking_stats(redlock_blocking *client, redlock_stats *stats,
                                      redlock_error *error) {
    return call(
        &(struct request){.run = run_stats, .client = client, .stats = stats, .error = error});
}

redlock_status redlock_blocking_acquire(redlock_blocking *client, const char *name,
                                        const redlock_options *options,
                                        redlock_blocking_lock **lock, redlock_error *error) {
    *lock = NULL;
    redlock_blocking_lock *created = calloc(1, sizeof *created);
    if (created == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a lock");
    }
    created->client = client;
    init_condition(&created->event_changed);
    const int cancel_state = enter(client);
    const redlock_status status = submit(&(struct request){.run = run_acquire,
                                                           .client = client,
                                                           .lock = created,
                                                           .text = {name},
                                                           .options = options,
                                                           .error = error});
    if (status == REDLOCK_OK) {
        client->references++;
        *lock = created;
    } else {
        destroy_lock(created);
    }
    leave(client, cancel_state);
    return status;
}

uint64_t redlock_blocking_remaining_ms(const redlock_blocking_lock *lock) {
    return redlock_remaining_ms(lock->inner);
}

uint64_t redlock_blocking_fence(const redlock_blocking_lock *lock) {
    return redlock_fence(lock->inner);
}

redlock_event redlock_blocking_watch(redlock_blocking_lock *lock, redlock_event seen,
                                     uint64_t timeout_ms) {
    redlock_blocking *client = lock->client;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    const int64_t end_ns = end.tv_sec * NS_PER_S + end.tv_nsec + ms_to_ns(timeout_ms);
    end = (struct timespec){end_ns / NS_PER_S, end_ns % NS_PER_S};

    const int cancel_state = enter(client);
    redlock_event event = REDLOCK_LOST;
    for (bool waiting = !is_in_callback(client);;) {
        /* After a pause of the whole process, the clock knows before the client's thread does. */
        event = redlock_remaining_ms(lock->inner) > 0 ? lock->event : REDLOCK_LOST;
        if (!waiting || event != seen || event == REDLOCK_LOST) {
            break;
        }
        waiting = pthread_cond_timedwait(&lock->event_changed, &client->mutex, &end) == 0;
    }
    leave(client, cancel_state);
    return event;
}

redlock_status redlock_blocking_extend(redlock_blocking_lock *lock, uint64_t ttl_ms,
                                       redlock_error *error) {
    return call(&(struct request){
        .run = run_extend, .client = lock->client, .lock = lock, .ttl_ms = ttl_ms, .error = error});
}

redlock_status redlock_blocking_release(redlock_blocking_lock *lock, redlock_error *error) {
    redlock_blocking *client = lock->client;
    struct request request = {.run = run_release, .client = client, .lock = lock, .error = error};
    const int cancel_state = enter(client);
    const redlock_status status = submit(&request);
    if (status == REDLOCK_CLOSED) {
        /* With its thread gone, the mutex is all that the async client needs. */
        stop_thread(client);
        redlock_release(lock->inner, NULL, NULL);
    }
    if (!is_in_callback(client)) {
        destroy_lock(lock);
        client->references--;
    }
    leave(client, cancel_state);
    return status;
}
