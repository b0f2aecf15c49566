/* What a lock of any kind is to its owner, and so to the public API. */
#pragma once

#include "quorum/scheduler.h"

struct redlock_lock {
    struct task task; /* comes first */
    const struct lock_kind *kind;
    uint64_t fence; /* set before ACQUIRED; other threads read it */
    bool released;
    bool told_anything;
    redlock_event told; /* the latest event */
    redlock_event_cb on_event;
    void *event_data;
    redlock_done_cb on_done; /* of the extend or the release */
    void *done_data;
};

struct lock_kind {
    redlock_status (*extend)(redlock_lock *handle, uint32_t ttl_ms, int64_t now_ns,
                             redlock_error *error);
    void (*release)(redlock_lock *handle, int64_t now_ns);
    /* Frees the handle of a lock that has failed or is lost, and tells nobody. */
    void (*forget)(redlock_lock *handle);
    /* Any thread. */
    int64_t (*left_ns)(const redlock_lock *handle, int64_t now_ns);
    /* The plain lock whose status and causes explain the handle's state. */
    const struct lock *(*plain)(const redlock_lock *handle);
};

/* Does nothing if this is the owner's latest event already. */
static inline void handle_tell(redlock_lock *handle, redlock_event event) {
    if (!handle->told_anything || handle->told != event) {
        handle->told_anything = true;
        handle->told = event;
        handle->on_event(handle, event, handle->event_data);
    }
}

static inline void handle_complete(redlock_lock *handle, redlock_status status) {
    if (handle->on_done != NULL) {
        handle->on_done(handle, status, handle->done_data);
    }
}
