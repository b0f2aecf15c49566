#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

/* After a burst, one line gets through in this long. */
static const int64_t line_cost_ns = 2 * NS_PER_S;

void log_init(struct log *log, redlock_log_cb on_log, void *data) {
    log->on_log = on_log;
    log->data = data;
}

bool log_is_open(struct log *log, int64_t now_ns) {
    const bool open = log->on_log != NULL && log->count < LOG_BURST &&
                      log->spent_until_ns - now_ns < LOG_BURST * line_cost_ns;
    log->dropped += !open;
    return open;
}

void log_add(struct log *log, redlock_log_level level, int64_t now_ns, const char *format, ...) {
    if (!log_is_open(log, now_ns)) {
        return;
    }
    log->spent_until_ns = later(log->spent_until_ns, now_ns) + line_cost_ns;
    log->lines[log->count].level = level;
    struct text line = TEXT_IN(log->lines[log->count].text);
    log->count++;
    if (log->dropped > 0) {
        text_add(&line, "(%" PRIu64 " lines left out) ", log->dropped);
        log->dropped = 0;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.buffer + line.length, line.size - line.length, format, arguments);
    va_end(arguments);
}

void log_deliver(struct log *log) {
    for (uint32_t i = 0; i < log->count; i++) {
        log->on_log(log->lines[i].level, log->lines[i].text, log->data);
    }
    log->count = 0;
}
