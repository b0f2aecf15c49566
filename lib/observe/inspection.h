/* What each node shows of one key, and what that comes to. */
#pragma once

#include "observe/observer.h"

struct inspection {
    redlock_finding finding;
    redlock_verdict verdict;
    uint64_t since_ms;
    uint64_t readers;
    uint64_t fence;
    uint32_t slots;
    uint32_t group_size;
    char token[TOKEN_LENGTH + 1]; /* never shown */
    char owner[REDLOCK_OWNER_MAX + 1];
};

struct view {
    redlock_summary summary;
    const redlock_finding *findings[REDLOCK_NODES_MAX];
    nodeset holding;                 /* the nodes that show the summary's holder */
    const struct inspection *holder; /* the most telling of those, or NULL */
};

/* Reads a yes to OP_INSPECT. */
void inspection_read(struct inspection *inspection, const struct answer *answer);

/* Sums up the observer's round. The nodes of `assumed` are taken to show what most others do. The
 * view points into `inspections`, whose findings it completes. */
void inspections_sum_up(struct inspection *inspections, const struct observer *observer,
                        nodeset assumed, uint64_t wall_ms, struct view *view);

/* Whether a quorum of the nodes that have answered shows the same. */
bool inspections_agree(const struct inspection *inspections, const struct round *round);
