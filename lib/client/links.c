#include "client/links.h"

#include <stdarg.h>
#include <stdio.h>

void link_log(const struct link *link, redlock_log_level level, const char *format, ...) {
    char what[LOG_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    log_add(link->endpoint->shared->locks->log, level, host_now_ns(host_of(link)), "node %s %s",
            node_of(link)->label, what);
}

bool link_has_old_lookup(const struct link *link) {
    return host_now_ns(host_of(link)) - link->connected_ns >= node_of(link)->confirmation.lasts_ns;
}
