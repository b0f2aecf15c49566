/* Throwaway Redis servers. They belong to a helper process in a session of its own, so nothing that
 * is typed reaches them, and they and their directory are removed even if we are killed. */
#pragma once

#include <sys/types.h>

#include "sandbox/layout.h"

struct servers {
    struct plan plan;
    pid_t pids[SERVERS_MAX];
    pid_t helper;
    int lifeline; /* they end when every copy of this is closed */
};

/* With the plan's layout and primaries set. Returns 0 when all are ready, or else says why not and
 * returns the exit status. */
int servers_start(struct servers *servers);

/* Returns when they and their files are gone. */
void servers_stop(const struct servers *servers);
