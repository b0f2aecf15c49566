/* What redlock doctor has found. */
#pragma once

#include <redlock/redlock.h>

enum severity { FINE, WARNING, UNSAFE };
enum { ADVICE_MAX = 12, ADVICE_SIZE = 512 };

struct advice {
    enum severity severity; /* the worst */
    uint32_t count;
    char lines[ADVICE_MAX][ADVICE_SIZE];
    bool is_aside[ADVICE_MAX]; /* it goes to standard error, and not into the report */
};

struct checkup {
    redlock_node_stats stats;
    redlock_cause cause; /* of its connection, or else of the trial lock */
    bool votes;
    struct advice advice;
};

struct report {
    uint32_t count;
    struct checkup checkups[REDLOCK_NODES_MAX];
    struct advice advice; /* about no one node */
    uint32_t votes;
    const char *verdict;
    uint64_t ready_in_ms; /* until a node may be taken down; REDLOCK_FOREVER if one is out */
};

/* report.c */
void report_print(const struct report *report, int address_width);
void report_print_json(const struct report *report);
