/* A node can lose its keys between any two commands, so its votes count only by what it says after
 * them. A *check* follows them on the wire, and they are held back until that is answered. */
#pragma once

#include "protocol/pipeline.h"
#include "protocol/witness.h"

enum check {
    CHECK_AGE = 1,   /* the witness's time left */
    CHECK_STATS = 2, /* for a node that can lose keys and keep its witness */
};

/* What a node has answered to a check. */
struct checked {
    uint32_t checks;
    int64_t age_ms;         /* impossibly high if the witness is gone */
    struct history history; /* as at the latest health check, but for what the statistics show */
};

/* A check comes at the latest after the batch that makes BATCH_MAX votes. */
struct votes {
    uint32_t count;
    struct vote {
        struct command command; /* with a reference to its topic */
        redlock_cause cause;
        uint64_t number;
    } held[2 * BATCH_MAX];
};
