/* Takes, extends and releases one lock, to see what each node really allows. */
#pragma once

#include <redlock/redlock.h>

/* The first thing that a node refused, or REDLOCK_NODE_OK. */
struct trial {
    redlock_cause cause;
    char detail[256];
};

/* Runs the default loop. `trials` starts as zeroes. */
void try_a_lock(redlock_client *client, struct trial trials[REDLOCK_NODES_MAX]);
