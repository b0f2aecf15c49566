/* The keeper is a process between redlock and the command. It holds the command to the deadlines
 * that it was last given, so they are kept even if redlock is stopped or killed.
 *
 * The command stays in redlock's process group, which leaves the terminal and job control as they
 * were, and its children are found by ancestry. The keeper has a group of its own, out of reach
 * of what stops or kills that one. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "settings/settings.h"

/* The first one starts the command. Times are on keeper_clock_ms. */
struct order {
    uint64_t fence;
    uint32_t slot;
    int64_t terminate_ms;
    int64_t kill_ms;
    int signal; /* to pass on, or 0 */
    bool typed; /* the terminal has sent it to our process group already */
};

/* Sent when the command is over, and before that whenever `family` changes. */
struct outcome {
    pid_t family; /* the command's own process group where descendants cannot be listed, or 0 */
    bool is_over;
    int exit_status;
    bool stopped; /* a deadline passed */
    bool left_children;
};

int64_t keeper_clock_ms(void);

/* Returns a socket for orders and the outcome, or -1. Closing it kills the command and its
 * children. `mask` is the signal mask that the command is to have. The caller reaps `*pid`. */
int keeper_start(const struct settings *settings, const sigset_t *mask, pid_t *pid);
