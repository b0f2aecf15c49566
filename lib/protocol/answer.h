/* What a server's replies to our commands mean. */
#pragma once

#include "base/fault.h"
#include "protocol/command.h"
#include "protocol/reply.h"

/* False if no server would give this value for this command. Errors are not handled here. */
bool answer_from_value(enum op op, const struct value *value, struct answer *answer);

/* Classifies an error reply, and keeps as much of its text as is safe to show. */
void fault_from_error(struct fault *fault, struct span error);

/* Whether the node as a whole is unfit, as opposed to unable to do one thing. */
bool fault_unfits_node(const struct fault *fault);
