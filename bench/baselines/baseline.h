/* A client to compare with. It talks to loopback ports only, and handles no failure. */
#pragma once

#include "../cycles.h"

enum { BASELINE_NODES_MAX = 7 };

void baseline_open(const uint16_t *ports, uint32_t count);

/* Returns once every node has answered everything. */
void baseline_drain(void);
