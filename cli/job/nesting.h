/* A redlock run tells those inside it what it holds, in REDLOCK_NESTING. */
#pragma once

#include <sys/types.h>

#include "settings/settings.h"

enum nesting {
    NESTING_NONE,
    NESTING_INSIDE,  /* a run that holds one of our names, and may end before we do */
    NESTING_AWAITED, /* by that run, so that it cannot */
};

enum nesting nesting_find(const struct settings *settings);

/* In the command's process, just before it is run. False without memory. */
bool nesting_export(const struct settings *settings, pid_t keeper);
