/* Acquire-and-release cycles on names that nobody else wants. Ours, plain hiredis and the floor
 * each link with this one driver, so they are measured in the same way. */
#pragma once

#include "measure.h"

enum { CYCLE_TTL_MS = 10000 };

/* One name, with one cycle in flight. */
struct slot {
    char name[32];
    size_t name_length;
    int64_t started_ns;
    void *state; /* the client's */
};

/* The client defines these. */
void client_acquire(struct slot *slot);
void client_release(struct slot *slot);
void client_poll(void); /* one turn of its loop */

/* The client calls these, once a quorum has answered. */
void cycle_acquired(struct slot *slot);
void cycle_released(struct slot *slot);

/* Warms up, measures and reports. With one in flight it also reports the acquire's latency. */
void cycles_run(uint32_t in_flight, int64_t duration_ns);
