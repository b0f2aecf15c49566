#include "lock/core/locks.h"

#include <inttypes.h>

/* Redis rounds an expiry to whole milliseconds, at both ends. */
#define ROUNDING_NS (2 * NS_PER_MS)

int64_t locks_validity_ns(const struct locks *locks, uint32_t ttl_ms) {
    /* A millionth of a millisecond is a nanosecond. */
    const int64_t drift_ns = (int64_t)ttl_ms * locks->drift_ppm;
    return ms_to_ns(ttl_ms) - drift_ns - ROUNDING_NS;
}

uint32_t locks_ttl_ms(const struct locks *locks, int64_t validity_ns) {
    const int64_t ns_per_ms = NS_PER_MS - locks->drift_ppm;
    return (uint32_t)((validity_ns + ROUNDING_NS + ns_per_ms - 1) / ns_per_ms);
}

int64_t locks_guard_ns(const struct locks *locks, uint32_t ttl_ms) {
    return later(ms_to_ns(locks->guard_ms != 0 ? locks->guard_ms : ttl_ms),
                 locks->scheduler->nodes.least_guard_ns);
}

int64_t locks_carried_until_ns(const struct locks *locks, int64_t valid_until_ns, int64_t now_ns) {
    const int64_t left_ns = later(valid_until_ns - now_ns, 0);
    return valid_until_ns + left_ns / (1000000 - locks->drift_ppm) * locks->drift_ppm;
}

int64_t locks_born_before_ns(const struct locks *locks, uint32_t ttl_ms, int64_t start_ns) {
    return start_ns - locks_guard_ns(locks, ttl_ms);
}

redlock_status locks_allow_extension(const struct locks *locks, uint64_t ttl_ms, uint64_t wanted_ms,
                                     redlock_error *error) {
    if (locks->scheduler->nodes.guard_off || wanted_ms <= ttl_ms || wanted_ms <= locks->guard_ms) {
        return REDLOCK_OK;
    }
    return refuse(
        error, REDLOCK_BAD_ARGUMENT,
        "%" PRIu64 " ms exceeds both the lock's TTL and the restart guard; set "
        "restart_guard_ms (--restart-guard) to the longest TTL of this name, in every client",
        wanted_ms);
}
