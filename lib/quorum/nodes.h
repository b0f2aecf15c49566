/* Which nodes can be asked, and whose votes count. */
#pragma once

#include "base/nodeset.h"
#include "protocol/pipeline.h"

enum {
    RUN_ID_SIZE = 41,
    /* New acquires wait while no quorum has fewer commands than this to answer. Renewals have a
     * wider window, so that acquires cannot crowd them out. */
    ATTEMPT_WINDOW = 1024,
    RENEWAL_WINDOW = 2 * ATTEMPT_WINDOW,
    /* A node this far behind gets nothing but cleanups, which bounds what it costs. */
    BACKLOG_MAX = 16 * ATTEMPT_WINDOW,
};

struct node {
    struct pipeline pipeline;
    redlock_cause cause; /* OK while usable, PENDING during its first connection */
    /* It remembers what it has granted since then. */
    int64_t born_ns;
    char run_id[RUN_ID_SIZE];
    bool known;   /* we have seen this node in some form before */
    bool demoted; /* we saw it as a replica, which takes its data from elsewhere */
    uint64_t passed_over;
};

struct roster {
    uint32_t count;
    uint32_t quorum;
    nodeset all;
    nodeset usable;
    nodeset connecting; /* for the first time: worth waiting for */
    struct node nodes[REDLOCK_NODES_MAX];
};

void roster_init(struct roster *roster, uint32_t count);
void roster_set_cause(struct roster *roster, uint32_t node, redlock_cause cause);

/* Takes a node in after its handshake. `run_id` is "" where the server does not tell. Returns
 * false, with the other entry in `*twin`, if that server has a vote already. */
bool roster_admit(struct roster *roster, uint32_t node, const char *run_id, int64_t uptime_s,
                  int64_t now_ns, uint32_t *twin);

/* Those of `nodes` with fewer than `backlog` commands to answer. */
nodeset roster_with_room(const struct roster *roster, nodeset nodes, uint32_t backlog);

/* When a quorum of `nodes` will have been up for `guard_ns`; NEVER if they are too few. */
int64_t roster_guard_end_ns(const struct roster *roster, nodeset nodes, int64_t guard_ns);

static inline bool roster_is_quorum(const struct roster *roster, nodeset nodes) {
    return nodeset_count(nodes) >= roster->quorum;
}

/* The nodes from which an answer can be expected. */
static inline nodeset roster_expected(const struct roster *roster) {
    return roster->usable | roster->connecting;
}
