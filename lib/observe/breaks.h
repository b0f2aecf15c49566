/* Breaks a name: the lock of that name, or if that is free, the slots of the semaphore of that
 * name. */
#pragma once

#include "observe/observer.h"

/* The options have been checked. False without memory. */
bool breaks_begin(struct observers *observers, struct span name,
                  const redlock_break_options *options, redlock_summary_cb on_summary, void *data);
