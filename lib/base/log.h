/* Lines for the application's log. They are queued, since its callback may call anything, and
 * each level is rationed apart, so that no fault can flood it or drown a worse one. */
#pragma once

#include "base/text.h"

enum { LOG_BURST = 64, LOG_LINE_SIZE = 512 };

struct log {
    redlock_log_cb on_log;
    void *data;
    int64_t spent_until_ns[REDLOCK_LOG_UNSAFE + 1]; /* each line costs a stretch of time */
    uint64_t dropped;
    uint32_t count;
    struct {
        redlock_log_level level;
        char text[LOG_LINE_SIZE];
    } lines[LOG_BURST];
};

/* Whether a line would get through. If not, it is counted as dropped. */
bool log_admits(struct log *log, redlock_log_level level, int64_t now_ns);

PRINTF_LIKE(4)
void log_add(struct log *log, redlock_log_level level, int64_t now_ns, const char *format, ...);

/* These two call the application, so they belong in the turn's callbacks. The second is for what
 * is said only once, and so must not be rationed. */
void log_deliver(struct log *log);
PRINTF_LIKE(3) void log_at_once(struct log *log, redlock_log_level level, const char *format, ...);
