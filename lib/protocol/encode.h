/* Turns a pipeline's commands into Redis calls. */
#pragma once

#include "protocol/keys.h"
#include "protocol/output.h"
#include "protocol/votes.h"

/* The size that an output needs. Only a semaphore with a long name touches much of it. */
enum { ENCODE_SIZE = 1536 * 1024 };

/* Writes unsent commands, in order, while there is room. Neighbours of one kind share a call.
 * `checks` says what must follow votes. Returns how many times it has written those. */
uint32_t encode_commands(struct output *output, struct pipeline *pipeline,
                         const struct keyspace *keyspace, struct node_role role, uint32_t checks);
