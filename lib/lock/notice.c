/* What to tell a lock's owner next. A notice is worked out at the moment of delivery, from the
 * lock's state and what the owner has been told, so it is never stale. */
#include "lock/lock.h"

static bool tell(redlock_lock *lock, redlock_event event, struct notice *notice) {
    if (lock->told_anything && lock->told == event) {
        return false;
    }
    lock->told_anything = true;
    lock->told = event;
    *notice = (struct notice){
        .lock = lock, .on_event = lock->on_event, .event = event, .data = lock->event_data};
    return true;
}

static bool complete(redlock_lock *lock, redlock_status status, struct notice *notice) {
    *notice = (struct notice){.lock = lock,
                              .on_done = lock->on_done,
                              .status = status,
                              .data = lock->done_data,
                              .last = lock->state == LOCK_RELEASED};
    return true;
}

static bool tell_holder(redlock_lock *lock, struct notice *notice) {
    struct holding *holding = &lock->holding;
    if (holding->extend_ttl_ms != 0 && holding->extend_finished) {
        holding->extend_ttl_ms = 0;
        lock_notify(lock);
        return complete(lock, lock->state == LOCK_LOST ? lock->status : holding->extend_status,
                        notice);
    }
    if (lock->state == LOCK_LOST) {
        return tell(lock, REDLOCK_LOST, notice);
    }
    if (holding->at_risk) {
        return tell(lock, REDLOCK_AT_RISK, notice);
    }
    return lock->told == REDLOCK_AT_RISK && tell(lock, REDLOCK_RECOVERED, notice);
}

static bool notice_of(redlock_lock *lock, int64_t now_ns, struct notice *notice) {
    switch (lock->state) {
    case LOCK_GRANTED:
        if (!lock->core->closing) {
            acquire_confirm(lock, now_ns);
        }
        lock_changed(lock);
        return lock->state == LOCK_HELD && tell(lock, REDLOCK_ACQUIRED, notice);
    case LOCK_HELD:
        lock_advance(lock, now_ns);
        return tell_holder(lock, notice);
    case LOCK_LOST:
        return tell_holder(lock, notice);
    case LOCK_FAILED:
        return tell(lock, REDLOCK_FAILED, notice);
    case LOCK_RELEASED:
        return complete(lock, lock->status, notice);
    case LOCK_SEEKING:
    case LOCK_RELEASING:
        break;
    }
    return false;
}

bool core_next_notice(struct core *core, int64_t now_ns, struct notice *notice) {
    while (!list_alone(&core->notices)) {
        redlock_lock *lock = CONTAINER_OF(list_shift(&core->notices), redlock_lock, in_notices);
        if (notice_of(lock, now_ns, notice)) {
            return true;
        }
    }
    return false;
}
