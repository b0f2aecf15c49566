/* Spreads delays, so that clients do not act in step. Not for secrets. */
#pragma once

#include <stdint.h>

/* A delay between half of `most_ns` and all of it. Any `state` is a good seed. */
static inline int64_t jitter_ns(uint64_t *state, int64_t most_ns) {
    /* Knuth's 64-bit linear congruential generator, whose high bits are the good ones. */
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    const int64_t thousandths = (int64_t)((*state >> 32) % 501);
    return most_ns - most_ns / 1000 * thousandths;
}
