#include "lock/handle.h"

#include "base/histogram.h"

bool handle_begin(redlock_lock *handle, const struct lock_kind *kind, const struct task_type *type,
                  const struct lock_request *request, struct span key) {
    handle->kind = kind;
    handle->slot = REDLOCK_NO_SLOT;
    handle->is_part = request->is_part;
    handle->since_ns = request->now_ns;
    handle->on_event = request->on_event;
    handle->event_data = request->data;
    if (!task_begin(&handle->task, type, request->locks->scheduler, key)) {
        return false;
    }
    request->locks->stats.live_locks += !request->is_part;
    return true;
}

void handle_end(redlock_lock *handle, struct locks *locks) {
    locks->stats.live_locks -= !handle->is_part;
    task_end(&handle->task);
}

/* The wait or the hold is over. */
static void count_time(const redlock_lock *handle, redlock_stats *stats, int64_t now_ns) {
    if (handle_is_held(handle)) {
        histogram_add(&stats->hold_time, now_ns - handle->since_ns);
    } else if (!handle->told_anything && handle->has_waited) {
        histogram_add(&stats->wait_time, now_ns - handle->since_ns);
    }
}

static void count_failure(redlock_stats *stats, redlock_status status) {
    const bool no_quorum =
        status == REDLOCK_NO_QUORUM || status == REDLOCK_RESTARTED || status == REDLOCK_BAD_CONFIG;
    stats->failed_busy += status == REDLOCK_BUSY;
    stats->failed_no_quorum += no_quorum;
    stats->failed_other += status != REDLOCK_BUSY && !no_quorum;
}

static void log_loss(const redlock_lock *handle, struct log *log, int64_t now_ns) {
    if (!handle->task.scheduler->closing && log_admits(log, REDLOCK_LOG_WARNING, now_ns)) {
        char line[LOG_LINE_SIZE];
        struct text text = TEXT_IN(line);
        handle->kind->describe(handle, now_ns, &text);
        log_add(log, REDLOCK_LOG_WARNING, now_ns, "%s", line);
    }
}

static void count_event(redlock_lock *handle, struct locks *locks, redlock_event event,
                        int64_t now_ns) {
    redlock_stats *stats = &locks->stats;
    stats->at_risk += event == REDLOCK_AT_RISK;
    if (event != REDLOCK_AT_RISK && event != REDLOCK_RECOVERED) {
        count_time(handle, stats, now_ns);
    }
    if (event == REDLOCK_ACQUIRED) {
        stats->acquired++;
        histogram_add(&stats->acquire_time, now_ns - handle->since_ns);
        handle->since_ns = now_ns;
    } else if (event == REDLOCK_FAILED) {
        count_failure(stats, handle->kind->status(handle));
    } else if (event == REDLOCK_LOST) {
        stats->lost++;
        log_loss(handle, locks->log, now_ns);
    }
}

void handle_tell(redlock_lock *handle, struct locks *locks, redlock_event event, int64_t now_ns) {
    if (handle->told_anything && handle->told == event) {
        return;
    }
    if (!handle->is_part) {
        count_event(handle, locks, event, now_ns);
    }
    handle->told_anything = true;
    handle->told = event;
    handle->on_event(handle, event, handle->event_data);
}

void handle_give_up(redlock_lock *handle, struct locks *locks, void *data, int64_t now_ns) {
    if (!handle->is_part) {
        count_time(handle, &locks->stats, now_ns);
    }
    handle->released = true;
    handle->done_data = data;
}

void handle_release(redlock_lock *handle, struct locks *locks, redlock_done_cb on_done, void *data,
                    int64_t now_ns) {
    handle_give_up(handle, locks, data, now_ns);
    handle->on_done = on_done;
    handle->kind->release(handle, now_ns);
}

void handle_released(redlock_lock *handle, struct locks *locks, redlock_status status) {
    if (!handle->is_part && handle_is_held(handle)) {
        locks->stats.released += status == REDLOCK_OK;
        locks->stats.releases_unconfirmed += status == REDLOCK_UNCONFIRMED;
    }
    handle_complete(handle, status);
}
