#include "base/exits.h"

#include <stdarg.h>
#include <stdio.h>

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("redlock: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
}

int exit_status_of(redlock_status status) {
    switch (status) {
    case REDLOCK_OK:
        return EX_OK;
    case REDLOCK_BUSY:
        return EXIT_BUSY;
    case REDLOCK_BAD_ARGUMENT:
        return EX_USAGE;
    case REDLOCK_NO_MEMORY:
        return EX_OSERR;
    default:
        return EX_UNAVAILABLE;
    }
}

void *or_exit(void *allocation) {
    if (allocation == NULL) {
        say("out of memory");
        exit(EX_OSERR);
    }
    return allocation;
}
