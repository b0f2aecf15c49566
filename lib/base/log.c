#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

/* After a burst, one line gets through in this long. */
static const int64_t line_cost_ns = 2 * NS_PER_S;

bool log_admits(struct log *log, redlock_log_level level, int64_t now_ns) {
    const bool admits = log->on_log != NULL && log->count < LOG_BURST &&
                        log->spent_until_ns[level] - now_ns < LOG_BURST * line_cost_ns;
    log->dropped += !admits;
    return admits;
}

static void append(struct log *log, redlock_log_level level, const char *format,
                   va_list arguments) {
    log->lines[log->count].level = level;
    struct text line = TEXT_IN(log->lines[log->count].text);
    log->count++;
    if (log->dropped > 0) {
        text_add(&line, "(%" PRIu64 " lines left out) ", log->dropped);
        log->dropped = 0;
    }
    (void)vsnprintf(line.buffer + line.length, line.size - line.length, format, arguments);
}

void log_add(struct log *log, redlock_log_level level, int64_t now_ns, const char *format, ...) {
    if (log_admits(log, level, now_ns)) {
        log->spent_until_ns[level] = later(log->spent_until_ns[level], now_ns) + line_cost_ns;
        va_list arguments;
        va_start(arguments, format);
        append(log, level, format, arguments);
        va_end(arguments);
    }
}

void log_deliver(struct log *log) {
    for (uint32_t i = 0; i < log->count && log->on_log != NULL; i++) {
        log->on_log(log->lines[i].level, log->lines[i].text, log->data);
    }
    log->count = 0;
}

void log_at_once(struct log *log, redlock_log_level level, const char *format, ...) {
    log_deliver(log);
    va_list arguments;
    va_start(arguments, format);
    append(log, level, format, arguments);
    va_end(arguments);
    log_deliver(log);
}
