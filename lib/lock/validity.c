/* How long a grant can be trusted, and which nodes can be trusted to give one. */
#include "lock/lock.h"

/* Redis rounds an expiry to whole milliseconds, at both ends. */
static const int64_t expiry_precision_ns = 2 * NS_PER_MS;

int64_t validity_ns(const struct core *core, uint32_t ttl_ms) {
    /* A millionth of a millisecond is a nanosecond. */
    const int64_t drift_ns = (int64_t)ttl_ms * core->config.drift_ppm + expiry_precision_ns;
    return ms_to_ns(ttl_ms) - drift_ns;
}

int64_t guard_ns(const redlock_lock *lock) {
    const uint64_t guard_ms = lock->core->config.guard_ms;
    return ms_to_ns(guard_ms != 0 ? guard_ms : lock->ttl_ms);
}

int64_t guard_end_ns(const redlock_lock *lock) {
    const struct roster *roster = &lock->core->roster;
    return roster_guard_end_ns(roster, roster->usable & lock->round.reachable, guard_ns(lock));
}

bool guard_covers(const redlock_lock *lock, uint64_t ttl_ms) {
    const struct core_config *config = &lock->core->config;
    return config->guard_off || ttl_ms <= lock->ttl_ms || ttl_ms <= config->guard_ms;
}

int64_t guard_cutoff_ns(const redlock_lock *lock, int64_t start_ns) {
    return lock->core->config.guard_off ? NEVER : start_ns - guard_ns(lock);
}

/* A reader that finds the lock run out writes that down. So an extension that another thread was
 * just about to record fails, and nobody sees a lock come back. */
int64_t validity_left_ns(const redlock_lock *lock, int64_t now_ns) {
    _Atomic int64_t *valid_until_ns = &((redlock_lock *)lock)->holding.valid_until_ns;
    int64_t until_ns = atomic_load(valid_until_ns);
    while (until_ns != 0 && until_ns - now_ns < NS_PER_MS) {
        if (atomic_compare_exchange_weak(valid_until_ns, &until_ns, 0)) {
            return 0;
        }
    }
    return until_ns == 0 ? 0 : until_ns - now_ns;
}

bool validity_prolong(redlock_lock *lock, int64_t until_ns, int64_t now_ns) {
    const int64_t left_ns = validity_left_ns(lock, now_ns);
    int64_t before_ns = now_ns + left_ns;
    return left_ns > 0 && atomic_compare_exchange_strong(&lock->holding.valid_until_ns, &before_ns,
                                                         later(before_ns, until_ns));
}
