/* What the log says of a node's setup. */
#pragma once

#include "base/log.h"
#include "quorum/nodes.h"

/* Warns of what has changed for the worse since `before`. It calls the application. */
void warn_of_setup(struct log *log, const char *label, const struct server_facts *facts,
                   const struct server_facts *before);

/* Warns of the concerns that are not in `*known`, and updates that. It calls the application. */
void warn_of_concerns(struct log *log, const struct nodes *nodes, uint32_t node, uint32_t *known);

/* Warns of a rival node list, and returns whether there is one. It calls the application. */
bool warn_of_lists(struct log *log, const struct nodes *nodes, int64_t now_ns);
