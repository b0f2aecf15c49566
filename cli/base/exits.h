/* Exit statuses, and messages on standard error. */
#pragma once

#include <stdlib.h>
#include <sysexits.h>

#include <redlock/redlock.h>

#define EXIT_BUSY EX_TEMPFAIL
#define EXIT_LOST EX_SOFTWARE
#define EXIT_SIGNALLED 128 /* plus the number of the signal */

#define REFUSE(...) (say(__VA_ARGS__), say("see redlock --help"), exit(EX_USAGE))

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
int exit_status_of(redlock_status status);

/* Returns an allocation, and exits if it has failed. */
void *or_exit(void *allocation);
