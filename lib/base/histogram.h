/* Counts durations. Inside the library each bucket counts only its own. */
#pragma once

#include <redlock/redlock.h>

void histogram_add(redlock_histogram *histogram, int64_t duration_ns);

/* Turns a copy into the public form, with its bounds and with counts that add up. */
void histogram_publish(redlock_histogram *copy);
