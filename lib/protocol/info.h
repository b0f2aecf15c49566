/* What a server's INFO says. Some services refuse that inside scripts, so the client reads it. */
#pragma once

#include "protocol/witness.h"

enum { RUN_ID_SIZE = 41 };

/* All zero where INFO is denied. The texts are printable. */
struct info {
    char run_id[RUN_ID_SIZE];
    bool has_uptime;
    int64_t uptime_s;
    int64_t clock_us; /* or 0 if it does not say */
    bool lacks_append_only_file;

    char eviction_policy[32];
    bool has_eviction_policy; /* other than noeviction */
    bool has_memory_limit;

    bool has_backlog; /* it has or has had replicas, or has just been one */
    uint32_t replicas;
    int64_t lag_s; /* of the slowest of them */
    bool was_replica;

    struct history history;
    uint64_t flushes;  /* of any database */
    bool is_untouched; /* it shows that it was never flushed, swapped, reset or made to evict */
};

/* The default sections come first, and then the statistics of commands. */
void info_read(struct info *info, struct span text);
void info_read_commands(struct info *info, struct span text);

/* Reads the section "stats" alone, and leaves the rest of the history as it is. */
void info_read_stats(struct history *history, struct span text);

/* An id of a run or of a replication, as a history has it. */
uint64_t info_hashed_id(struct span id);
