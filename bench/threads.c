/* Threads that share one blocking client, each with cycles on a name of its own. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <redlock/blocking.h>

#include "bench.h"
#include "cycles.h"

static redlock_blocking *client;
static _Atomic uint32_t started;
static _Atomic uint64_t cycles;
static atomic_bool stopping;

static void *run_cycles(void *unused) {
    char name[32];
    (void)snprintf(name, sizeof name, "bench:%d:%u", getpid(), started++);
    while (!stopping) {
        redlock_blocking_lock *lock = NULL;
        redlock_error error;
        if (redlock_blocking_acquire(client, name, REDLOCK_OPTIONS(.ttl_ms = CYCLE_TTL_MS), &lock,
                                     &error) != REDLOCK_OK ||
            redlock_blocking_release(lock, &error) != REDLOCK_OK) {
            give_up("%s", error.message);
        }
        cycles++;
    }
    return unused;
}

static int64_t context_switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void measure(void) {
    progress("measuring");
    const int64_t start_ns = now_ns();
    const int64_t start_cpu_ns = cpu_ns();
    const int64_t start_switches = context_switches();
    const uint64_t before = cycles;
    uv_sleep((unsigned)(settings.duration_ns / NS_PER_MS));
    const double count = (double)(cycles - before);
    if (count == 0) {
        give_up("no cycle was completed");
    }
    report("cycles_per_s", count * (double)NS_PER_S / (double)(now_ns() - start_ns));
    report("cpu_us_per_cycle", (double)(cpu_ns() - start_cpu_ns) / (double)NS_PER_US / count);
    report("switches_per_cycle", (double)(context_switches() - start_switches) / count);
    report("cycles", count);
    progress("measured");
}

void run_threads(void) {
    /* This only sits out the restart guard. */
    uv_loop_t loop;
    close_client(&loop, open_client(&loop));

    redlock_error error;
    if (redlock_blocking_open(&settings.client, &client, &error) != REDLOCK_OK) {
        give_up("%s", error.message);
    }
    pthread_t *threads = allocate(settings.in_flight, sizeof *threads);
    for (uint32_t i = 0; i < settings.in_flight; i++) {
        if (pthread_create(&threads[i], NULL, run_cycles, NULL) != 0) {
            give_up("cannot start %u threads", settings.in_flight);
        }
    }
    while (cycles < 100 * (uint64_t)settings.in_flight) {
        uv_sleep(1);
    }
    measure();
    stopping = true;
    for (uint32_t i = 0; i < settings.in_flight; i++) {
        pthread_join(threads[i], NULL);
    }
    free(threads);
    redlock_blocking_free(client);
}
