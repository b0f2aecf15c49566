/* Goes through the nodes' keys, page by page. */
#pragma once

#include "observe/observer.h"

enum scan_kind {
    SCAN_SWEEP,  /* for strings that never expire */
    SCAN_LIST,   /* for locks, on the nearest quorum */
    SCAN_TRACES, /* for signs of a grant */
    SCAN_SLOTS,  /* for the slots that are taken, of the semaphore whose name is the pattern */
};

/* False without memory. */
bool scan_begin(struct observers *observers, enum scan_kind kind, struct span pattern,
                uint32_t expire_ms, redlock_finding_cb on_finding, void *data);
