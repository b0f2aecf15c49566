/* Scans every node for keys that never expire, with one round for each page. */
#pragma once

#include "observe/observer.h"

/* False without memory. */
bool sweep_begin(struct observers *observers, struct span pattern, uint32_t expire_ms,
                 redlock_finding_cb on_finding, void *data);
