#pragma once

#include <stdint.h>
#include <time.h>

/* It is the same in every process, and runs on while the machine sleeps. */
static inline int64_t clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static inline int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}
