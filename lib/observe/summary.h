/* Sums up one name. Inspections, lists and watches are made of these. */
#pragma once

#include "observe/observer.h"

struct summary_request {
    struct span name;
    bool is_hasty;      /* it waits for no more nodes once a quorum agrees */
    struct list *order; /* unless NULL, those that share it are told in the order of their calls */
    redlock_summary_cb on_summary;
    redlock_finding_cb on_finding; /* in place of that, to get what each node shows */
    void *data;
};

/* False without memory. */
bool summary_begin(struct observers *observers, const struct summary_request *request);
