/* Which nodes can be asked, and since when each remembers what it has granted. */
#pragma once

#include "base/fault.h"
#include "base/nodeset.h"
#include "protocol/handshake.h"
#include "protocol/pipeline.h"
#include "quorum/clock.h"

enum {
    CAUSE_COUNT = REDLOCK_NODE_NO_MEMORY + 1,
    /* A node with this many commands to answer gets nothing but cleanups. */
    BACKLOG_MAX = 16384,
};

struct node {
    struct pipeline pipeline;
    redlock_cause state; /* OK while usable, PENDING during its first connection */
    int64_t born_ns;     /* it remembers what it has granted since then */
    char run_id[RUN_ID_SIZE];
    bool known;        /* we have seen this node in some form before */
    bool demoted;      /* we saw it as a replica, which takes its data from elsewhere */
    int64_t booted_ns; /* by its uptime */
    int64_t noted_ms;  /* its promotion, on its own clock */
    bool has_unnoted_promotion;
    enum durability durability;
    struct node_clock clock;
    uint64_t passed_over;
    int64_t awaited_until_ns; /* by a close, because an adoption has found it still connecting */
    const char *label;
    char details[CAUSE_COUNT][DETAIL_SIZE]; /* the latest for each cause */
};

struct nodes {
    uint32_t count;
    nodeset all;
    nodeset usable;
    nodeset connecting;    /* for the first time: worth waiting for */
    nodeset hiding_uptime; /* their age is that of their connection */
    nodeset promoted;      /* their age counts from when a client first saw that */
    struct node at[REDLOCK_NODES_MAX];
};

/* On memory that is zeroed. */
void nodes_init(struct nodes *nodes, uint32_t count);
void nodes_set_state(struct nodes *nodes, uint32_t node, redlock_cause state);

/* Takes a node in after its handshake. `run_id` is "" and `uptime_s` negative where the server does
 * not tell. Returns false, with the other entry in `*twin`, if that server has a vote already. */
bool nodes_admit(struct nodes *nodes, uint32_t node, const char *run_id, int64_t uptime_s,
                 int64_t now_ns, uint32_t *twin);

/* Takes what a node says of its promotion, which can only lower its age. Returns whether it is
 * news. */
bool nodes_see_promotion(struct nodes *nodes, uint32_t node, const struct health *health,
                         int64_t now_ns);

/* When a quorum of `set` will have been up for `guard_ns`; NEVER if it has too few. */
int64_t nodes_guard_end_ns(const struct nodes *nodes, nodeset set, int64_t guard_ns);

static inline bool is_quorum(const struct nodes *nodes, nodeset set) {
    return nodeset_count(set) > nodes->count / 2;
}

/* The nodes from which an answer can be expected. */
static inline nodeset nodes_expected(const struct nodes *nodes) {
    return nodes->usable | nodes->connecting;
}
