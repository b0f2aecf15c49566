/* Worker threads that share one blocking client, and no libuv in sight.    usage: threads NODES */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include <redlock/blocking.h>

enum { WORKERS = 4, STEPS = 10 };

static atomic_int steps_done;

static void *work(void *client) {
    redlock_blocking_lock *lock = NULL;
    redlock_error error;
    if (redlock_blocking_acquire(client, "report",
                                 REDLOCK_OPTIONS(.ttl_ms = 2000, .wait_ms = 10000, .renew = true),
                                 &lock, &error) != REDLOCK_OK) {
        puts(error.message);
        return NULL;
    }
    /* The lock is renewed meanwhile. Before each step, check that it will last for the step. */
    for (int step = 0; step < STEPS && redlock_blocking_remaining_ms(lock) > 100; step++) {
        steps_done++;
    }
    if (redlock_blocking_release(lock, &error) != REDLOCK_OK) {
        puts(error.message);
    }
    return NULL;
}

int main(int argc, char **argv) {
    redlock_blocking *client = NULL;
    redlock_error error;
    if (redlock_blocking_open(REDLOCK_CLIENT_OPTIONS(.nodes = argc > 1 ? argv[1] : ""), &client,
                              &error) != REDLOCK_OK) {
        puts(error.message);
        return 1;
    }
    pthread_t workers[WORKERS];
    int started = 0;
    while (started < WORKERS && pthread_create(&workers[started], NULL, work, client) == 0) {
        started++;
    }
    while (started > 0) {
        pthread_join(workers[--started], NULL);
    }
    redlock_blocking_free(client);
    printf("%d steps done\n", steps_done);
    return steps_done == WORKERS * STEPS ? 0 : 1;
}
