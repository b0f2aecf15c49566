#include "cycles.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SAMPLES_MAX = 1 << 21 };

static uint64_t cycles;
static uint32_t active;
static bool stopping;
static int64_t *samples; /* NULL unless latency is being measured */
static size_t sample_count;

static void start_cycle(struct slot *slot) {
    slot->started_ns = samples != NULL ? now_ns() : 0;
    client_acquire(slot);
}

void cycle_acquired(struct slot *slot) {
    if (slot->started_ns != 0 && sample_count < SAMPLES_MAX) {
        samples[sample_count++] = now_ns() - slot->started_ns;
    }
    client_release(slot);
}

void cycle_released(struct slot *slot) {
    cycles++;
    if (stopping) {
        active--;
    } else {
        start_cycle(slot);
    }
}

static void run_until(int64_t end_ns) {
    while (now_ns() < end_ns) {
        client_poll();
    }
}

static void measure(int64_t duration_ns) {
    progress("measuring");
    const int64_t start_ns = now_ns();
    const int64_t start_cpu_ns = cpu_ns();
    const uint64_t before = cycles;
    int64_t early_kb = 0;
    for (int64_t tenths = 1; tenths <= 10; tenths++) {
        run_until(start_ns + duration_ns * tenths / 10);
        early_kb = tenths == 2 ? resident_kb() : early_kb;
        if (tenths % 2 == 0 && tenths < 10) {
            progress("  %d%%, %llu cycles", (int)tenths * 10,
                     (unsigned long long)(cycles - before));
        }
    }
    const double count = (double)(cycles - before);
    if (count == 0) {
        give_up("no cycle was completed");
    }
    report("cycles_per_s", count * (double)NS_PER_S / (double)(now_ns() - start_ns));
    report("cpu_us_per_cycle", (double)(cpu_ns() - start_cpu_ns) / (double)NS_PER_US / count);
    report("cycles", count);
    report("memory_kb_at_a_fifth", (double)early_kb);
    report("memory_kb_at_the_end", (double)resident_kb());
    progress("measured");
}

void cycles_run(uint32_t in_flight, int64_t duration_ns) {
    struct slot *slots = allocate(in_flight, sizeof *slots);
    stopping = false;
    for (active = 0; active < in_flight; active++) {
        struct slot *slot = &slots[active];
        slot->name_length =
            (size_t)snprintf(slot->name, sizeof slot->name, "bench:%d:%u", getpid(), active);
        start_cycle(slot);
    }
    run_until(now_ns() + (duration_ns < 2 * NS_PER_S ? duration_ns / 4 : NS_PER_S / 2));
    sample_count = 0;
    samples = in_flight == 1 ? allocate(SAMPLES_MAX, sizeof *samples) : NULL;
    measure(duration_ns);
    for (stopping = true; active > 0;) {
        client_poll();
    }
    if (samples != NULL) {
        report("acquire_p50_us", (double)percentile(samples, sample_count, 50) / (double)NS_PER_US);
        report("acquire_p99_us", (double)percentile(samples, sample_count, 99) / (double)NS_PER_US);
    }
    free(samples);
    samples = NULL;
    free(slots);
}
