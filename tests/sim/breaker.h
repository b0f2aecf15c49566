/* Host C breaks the lock "k". */
#pragma once

#include "summaries.h"

static inline void start_break(const redlock_break_options *options) {
    memset(&seen, 0, sizeof seen);
    assert_status(redlock_break(world.hosts[C].client, "k", options, on_summary, NULL), REDLOCK_OK);
}

static inline redlock_status finish_break(void) {
    while (!seen.is_over) {
        pass_ms(1);
    }
    return seen.result;
}

#define BREAK(...) (start_break(REDLOCK_BREAK_OPTIONS(__VA_ARGS__)), finish_break())

/* Each of its round trips takes 20 ms. */
static inline void start_distant_break(const redlock_break_options *options) {
    for (uint32_t node = 0; node < 3; node++) {
        world.hosts[C].delay_ns[node] = 10 * NS_PER_MS;
    }
    start_break(options);
}

/* Three round trips look at the name, and then the first seals are on their way. */
static inline void start_break_up_to_its_seals(const redlock_break_options *options) {
    start_distant_break(options);
    pass_ms(65);
}

static inline void begin_with_a_breaker(void) {
    begin(3, 2);
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 100));
}
