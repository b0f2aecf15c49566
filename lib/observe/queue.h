/* Reads who waits for a key. */
#pragma once

#include "observe/observer.h"

/* `waiters` is by node, and lasts for the call. */
typedef void (*queue_cb)(const uint64_t *waiters, void *data);

/* `slots` is 0, or the size of the semaphore of which the key is a slot. False without memory. */
bool queue_begin(struct observers *observers, struct span key, uint32_t slots, queue_cb on_queue,
                 void *data);
