/* One client acquires many locks, renews them for a while, and releases them. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

static redlock_client *client;
static redlock_lock **locks;
static uint32_t asked;
static uint32_t held;
static uint32_t refused;
static uint32_t lost;
static int64_t longest_ns;
static int64_t longest_cpu_ns;

static void on_event(redlock_lock *lock, redlock_event event, void *place);

static void ask_for_next(void) {
    if (asked < settings.locks && refused == 0) {
        char name[32];
        (void)snprintf(name, sizeof name, "bench:%d:%u", getpid(), asked);
        acquire(client, name,
                REDLOCK_OPTIONS(.ttl_ms = settings.ttl_ms, .renew = true, .fence = settings.fence),
                on_event, &locks[asked], &locks[asked]);
        asked++;
    }
}

/* Once renewals take all that the nodes can do, the run goes on with the locks that it has. */
static void on_event(redlock_lock *lock, redlock_event event, void *place) {
    if (event == REDLOCK_ACQUIRED) {
        held++;
        ask_for_next();
    } else if (event == REDLOCK_FAILED || event == REDLOCK_LOST) {
        expect(event == REDLOCK_LOST || redlock_lock_status(lock) == REDLOCK_OVERLOADED, lock);
        *(redlock_lock **)place = NULL;
        redlock_release(lock, NULL, NULL);
        refused += event == REDLOCK_FAILED;
        lost += event == REDLOCK_LOST;
    }
}

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    (void)data;
    expect(status == REDLOCK_OK, lock);
    held--;
}

static double us_each(int64_t total_ns, uint64_t count) {
    return count == 0 ? 0 : (double)total_ns / (double)NS_PER_US / (double)count;
}

/* Time asleep in the poll does not count. Time that the system gave to other processes counts for
 * the first figure. */
static void run_once(uv_loop_t *loop) {
    const int64_t start_ns = now_ns() - (int64_t)uv_metrics_idle_time(loop);
    const int64_t start_cpu_ns = cpu_ns();
    uv_run(loop, UV_RUN_ONCE);
    const int64_t took_ns = now_ns() - (int64_t)uv_metrics_idle_time(loop) - start_ns;
    const int64_t took_cpu_ns = cpu_ns() - start_cpu_ns;
    longest_ns = took_ns > longest_ns ? took_ns : longest_ns;
    longest_cpu_ns = took_cpu_ns > longest_cpu_ns ? took_cpu_ns : longest_cpu_ns;
}

static void renew(uv_loop_t *loop) {
    const int64_t start_ns = now_ns();
    const int64_t start_cpu_ns = cpu_ns();
    redlock_stats stats = {.size = sizeof stats};
    for (int64_t fifths = 1; fifths <= 5; fifths++) {
        while (now_ns() < start_ns + settings.duration_ns * fifths / 5) {
            run_once(loop);
        }
        redlock_client_stats(client, &stats);
        progress("  %d%%, %llu renewals", (int)fifths * 20, (unsigned long long)stats.extended);
    }
    report("renewals", (double)stats.extended);
    report("cpu_us_per_renewal", us_each(cpu_ns() - start_cpu_ns, stats.extended));
    report("at_risk", (double)stats.at_risk);
    report("lost", lost);
    report("longest_iteration_ms", (double)longest_ns / (double)NS_PER_MS);
    report("longest_iteration_cpu_ms", (double)longest_cpu_ns / (double)NS_PER_MS);
}

void run_holding(void) {
    uv_loop_t loop;
    client = open_client(&loop);
    uv_loop_configure(&loop, UV_METRICS_IDLE_TIME);
    locks = allocate(settings.locks, sizeof(redlock_lock *));
    const int64_t start_kb = resident_kb();
    int64_t start_ns = now_ns();
    while (asked < settings.locks && (settings.burst || asked < settings.in_flight)) {
        ask_for_next();
    }
    while (held + refused < asked) {
        run_once(&loop);
    }
    const uint32_t granted = held;
    report("locks", granted);
    report("acquire_us_per_lock", us_each(now_ns() - start_ns, granted));

    renew(&loop);
    report("bytes_per_lock", (double)(resident_kb() - start_kb) * 1024 / granted);

    start_ns = now_ns();
    for (uint32_t i = 0; i < asked; i++) {
        if (locks[i] != NULL) {
            redlock_release(locks[i], on_released, NULL);
        }
    }
    report("bytes_per_lock_releasing", (double)(resident_kb() - start_kb) * 1024 / granted);
    while (held > lost) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    report("release_us_per_lock", us_each(now_ns() - start_ns, granted));
    close_client(&loop, client);
    free(locks);
}
