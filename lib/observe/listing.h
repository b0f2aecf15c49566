/* Finds names on every node, and then sums each up once. A name's keys are read at one moment, and
 * not as each node's scan comes by, which would make a lock that is often handed on look contended.
 */
#pragma once

#include "observe/observer.h"

/* Both are false without memory. The second lists a name and its slots. */
bool listing_begin(struct observers *observers, struct span pattern, redlock_summary_cb on_summary,
                   void *data);
bool listing_begin_name(struct observers *observers, struct span name,
                        redlock_summary_cb on_summary, void *data);
