/* Spreads delays and choices, so that clients do not act in step. Not for secrets. */
#pragma once

#include <stdint.h>

/* From 0 up to, but not including, `limit`. Any `state` is a good seed. */
static inline uint32_t jitter_below(uint64_t *state, uint32_t limit) {
    /* Knuth's 64-bit linear congruential generator, whose high bits are the good ones. */
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 32) % limit;
}

/* A delay between half of `most_ns` and all of it. */
static inline int64_t jitter_ns(uint64_t *state, int64_t most_ns) {
    return most_ns - most_ns / 1000 * jitter_below(state, 501);
}
