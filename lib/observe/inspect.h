/* Looks at one name on every node. */
#pragma once

#include "observe/observer.h"

/* False without memory. */
bool inspect_begin(struct observers *observers, struct span name, redlock_finding_cb on_finding,
                   void *data);
