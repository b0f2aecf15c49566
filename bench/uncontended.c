/* The latency and throughput workloads. */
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

void client_acquire(struct slot *slot) {
    acquire(client, slot->name, REDLOCK_OPTIONS(.ttl_ms = CYCLE_TTL_MS, .fence = settings.fence),
            on_event, slot, NULL);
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
