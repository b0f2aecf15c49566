/* Runs the shell command of --check, again and again, with a time limit. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct check {
    const char *command;
    int64_t ttl_ms;       /* of the lock, by which all its times go */
    const sigset_t *mask; /* that the command is to have */

    pid_t pid;        /* of the run in progress, which has a process group of its own; or 0 */
    int64_t start_ms; /* of that run, or of the next. Times are on clock_ms */
    bool has_failed;  /* at its latest run */
};

/* A pass lets the lock be renewed for this long. */
uint64_t check_heartbeat_ms(uint64_t ttl_ms);

/* With the first three fields set. The job has some time to start before the first run. */
void check_begin(struct check *check, int64_t now_ms);

/* Starts, collects or kills a run, as is due. Returns whether one has just passed. */
bool check_poll(struct check *check, int64_t now_ms);

/* Kills the run in progress, if there is one. */
void check_stop(struct check *check);
