/* Lines for the application's log. They are queued, since its callback may call anything, and
 * rationed, so that no fault can flood it. */
#pragma once

#include "base/text.h"

enum { LOG_BURST = 64, LOG_LINE_SIZE = 512 };

struct log {
    redlock_log_cb on_log;
    void *data;
    int64_t spent_until_ns; /* each line costs a stretch of time */
    uint64_t dropped;
    uint32_t count;
    struct {
        redlock_log_level level;
        char text[LOG_LINE_SIZE];
    } lines[LOG_BURST];
};

void log_init(struct log *log, redlock_log_cb on_log, void *data);

/* Whether a line would get through. If not, it is counted as dropped. */
bool log_is_open(struct log *log, int64_t now_ns);

PRINTF_LIKE(4)
void log_add(struct log *log, redlock_log_level level, int64_t now_ns, const char *format, ...);
void log_deliver(struct log *log);

static inline bool log_has_lines(const struct log *log) {
    return log->count > 0;
}
