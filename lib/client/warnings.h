/* What the log says of a node's setup. */
#pragma once

#include "base/log.h"
#include "protocol/handshake.h"

/* Warns of what has changed for the worse since `before`. It calls the application. */
void warn_of_setup(struct log *log, const char *label, const struct server_facts *facts,
                   const struct server_facts *before);
