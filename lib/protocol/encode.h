/* Turns a pipeline's commands into Redis calls. */
#pragma once

#include "protocol/keys.h"
#include "protocol/output.h"
#include "protocol/pipeline.h"

/* Keeps a script call to about a millisecond of the server's time. */
enum { BATCH_MAX = 256 };

/* Writes unsent commands, in order, while there is room. Neighbours of one kind share a call.
 * `listening` says whether the client hears this node's offers. */
void encode_commands(struct output *output, struct pipeline *pipeline,
                     const struct keyspace *keyspace, bool listening);
