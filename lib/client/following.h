/* Keeps the nodes of a Sentinel group or a cluster at the servers that their finders name. */
#pragma once

#include "client/endpoint.h"

/* Gives finders to the entries that have seeds. False without memory; end it either way. */
bool following_begin(struct endpoint *endpoints, uint32_t count);
void following_end(struct endpoint *endpoints, uint32_t count);

/* For an entry that has a finder, and those after it that share that. Returns when it next has to
 * run. */
int64_t following_run(struct endpoint *first, int64_t now_ns);
