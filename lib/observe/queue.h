/* Reads who waits for a key. */
#pragma once

#include "observe/observer.h"

/* It lasts for the callback. */
struct queue_report {
    nodeset answered;
    uint64_t counts[REDLOCK_NODES_MAX];
    struct span first; /* "SINCE OWNER" and a NUL for each, as the fullest node has them */
};

struct queue_request {
    struct span key;
    uint32_t slots; /* of the semaphore of which the key is a slot, or 0 */
    bool is_hasty;  /* it waits only for a quorum */
    void (*on_report)(const struct queue_report *report, void *data);
    void *data;
};

/* False without memory. */
bool queue_begin(struct observers *observers, const struct queue_request *request);

struct first_waiters {
    redlock_waiter waiters[REDLOCK_FIRST_WAITERS_MAX];
    const redlock_waiter *pointers[REDLOCK_FIRST_WAITERS_MAX];
};

/* Gives the summary the first waiters of a report's text. It then points into that and `room`. */
void queue_list(struct span first, uint64_t wall_ms, struct first_waiters *room,
                redlock_summary *summary);
