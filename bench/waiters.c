/* One client holds many names and another waits for each. Then all are released at once. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

static uv_loop_t loop;
static uint32_t held;

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)data;
    expect(event == REDLOCK_ACQUIRED, lock);
    held++;
}

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    (void)data;
    expect(status == REDLOCK_OK, lock);
    held--;
}

static redlock_lock **ask_for_all(redlock_client *client, uint64_t wait_ms) {
    redlock_lock **locks = allocate(settings.locks, sizeof(redlock_lock *));
    for (uint32_t i = 0; i < settings.locks; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "bench:%d:%u", getpid(), i);
        acquire(client, name, REDLOCK_OPTIONS(.ttl_ms = LASTING_TTL_MS, .wait_ms = wait_ms),
                on_event, NULL, &locks[i]);
    }
    return locks;
}

static void release_all(redlock_lock **locks, redlock_done_cb on_done) {
    for (uint32_t i = 0; i < settings.locks; i++) {
        redlock_release(locks[i], on_done, NULL);
    }
    free(locks);
}

static double ms_until_held(uint32_t count, int64_t start_ns) {
    while (held != count) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    return (double)(now_ns() - start_ns) / (double)NS_PER_MS;
}

void run_waiters(void) {
    outlast_the_run();
    redlock_client *holder = open_client(&loop);
    redlock_client *waiter = open_beside(&loop);
    int64_t start_ns = now_ns();
    redlock_lock **first = ask_for_all(holder, 0);
    const double free_ms = ms_until_held(settings.locks, start_ns);

    redlock_lock **second = ask_for_all(waiter, LASTING_TTL_MS);
    for (start_ns = now_ns(); now_ns() < start_ns + settings.duration_ns;) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    held = 0;
    start_ns = now_ns();
    release_all(first, NULL);
    const double freed_ms = ms_until_held(settings.locks, start_ns);
    report("locks", settings.locks);
    report("take_free_ms", free_ms);
    report("take_freed_ms", freed_ms);

    release_all(second, on_released);
    ms_until_held(0, start_ns);
    redlock_client_close(holder, NULL, NULL);
    close_client(&loop, waiter);
}
