/* Notes on the nodes that this client's node list is in use, for an audit to find. A first round
 * leaves the note, and a second adds how many nodes are known to have it. */
#pragma once

#include "observe/observer.h"

/* False without memory. */
bool note_begin(struct observers *observers, redlock_finding_cb on_finding, void *data);
