/* Scans the nodes for keys, with one round for each page. A list needs only the nearest quorum. */
#pragma once

#include "observe/observer.h"

/* `op` says which keys: OP_SWEEP, OP_LIST, OP_TRACES, or OP_SLOTS, whose pattern is a name. False
 * without memory. */
bool scan_begin(struct observers *observers, enum op op, struct span pattern, uint32_t expire_ms,
                redlock_finding_cb on_finding, void *data);
