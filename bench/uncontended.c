/* The latency and throughput workloads. */
#include <stdio.h>

#include "bench.h"
#include "cycles.h"

static uv_loop_t loop;
static redlock_client *client;

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    struct slot *slot = data;
    expect(event == REDLOCK_ACQUIRED, lock);
    slot->state = lock;
    cycle_acquired(slot);
}

static void on_released(redlock_lock *lock, redlock_status status, void *slot) {
    expect(status == REDLOCK_OK, lock);
    cycle_released(slot);
}

static void acquire_group(struct slot *slot, const redlock_options *options) {
    static char texts[REDLOCK_GROUP_MAX][48];
    const char *names[REDLOCK_GROUP_MAX];
    for (uint32_t i = 0; i < settings.names; i++) {
        (void)snprintf(texts[i], sizeof texts[i], "%s:%u", slot->name, i);
        names[i] = texts[i];
    }
    if (redlock_acquire_all(client, names, settings.names, options, on_event, slot, NULL) !=
        REDLOCK_OK) {
        give_up("%s", redlock_client_error(client));
    }
}

void client_acquire(struct slot *slot) {
    /* A caller that may wait has more to ask of a semaphore. */
    const redlock_options *options =
        REDLOCK_OPTIONS(.ttl_ms = CYCLE_TTL_MS, .fence = settings.fence, .shared = settings.shared,
                        .slots = settings.slots, .wait_ms = settings.slots != 0 ? CYCLE_TTL_MS : 0);
    if (settings.names > 1) {
        acquire_group(slot, options);
    } else {
        acquire(client, slot->name, options, on_event, slot, NULL);
    }
}

void client_release(struct slot *slot) {
    redlock_release(slot->state, on_released, slot);
}

void client_poll(void) {
    uv_run(&loop, UV_RUN_ONCE);
}

static void run(uint32_t in_flight) {
    client = open_client(&loop);
    cycles_run(in_flight, settings.duration_ns);
    /* Work that a slow node was spared would flatter the rate. */
    uint64_t passed_over = 0;
    redlock_node_stats node = {.size = sizeof node};
    for (uint32_t i = 0; redlock_client_node_stats(client, i, &node) == REDLOCK_OK; i++) {
        passed_over += node.passed_over;
    }
    report("slow_nodes_passed_over", (double)passed_over);
    close_client(&loop, client);
}

void run_latency(void) {
    run(1);
}

void run_throughput(void) {
    run(settings.in_flight);
}
