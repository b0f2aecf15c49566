/* Which nodes can be asked, and since when each remembers what it has granted. */
#pragma once

#include "base/fault.h"
#include "base/nodeset.h"
#include "protocol/commands/pipeline.h"
#include "protocol/server/handshake.h"
#include "quorum/confirmation.h"

enum {
    CAUSE_COUNT = REDLOCK_NODE_NO_MEMORY + 1,
    /* A node with this many commands to answer gets nothing but cleanups. */
    BACKLOG_MAX = 16384,
};

/* For so long after its birth, a node may lack a lock that outlasts the guard, or a note. */
#define YOUNG_NS (3600 * NS_PER_S)

/* What a node has notes of, and when it showed them. */
struct notes {
    int64_t asked_ns;
    int64_t heard_ns;
    int64_t clock_ms;
    uint32_t news;
    int64_t current_ns; /* a ping has shown that they were unchanged then */
    uint32_t longest_ttl_ms;
    bool shows_witness; /* release 1.2 is about, and notes no TTL */
    uint32_t count;
    struct list_note lists[LISTS_MAX];
};

/* What its referees say of the group or the cluster. All zero for a node that has none. */
struct setup_facts {
    uint32_t failover_ms; /* from the death of a primary until another is named, or 0 if unknown */
    uint32_t sentinels;
    uint32_t sentinels_listed;
    uint32_t sentinels_down;
    bool cannot_elect;       /* a cluster has too few primaries for a majority without one */
    bool stops_with_a_shard; /* one has no replica, and the cluster wants all hash slots served */
};

struct node {
    struct pipeline pipeline;
    redlock_cause state; /* OK while usable, PENDING during its first connection */
    int64_t born_ns;     /* its guard runs from then; LONG_AGO if it has none */
    int64_t reborn_ns;   /* when a birth last came to light */
    struct birth birth;
    struct confirmation confirmation;
    struct notes notes;
    struct setup_facts setup;
    char run_id[RUN_ID_SIZE];  /* of the server whose vote it has, or "" */
    uint32_t noted_ttl_ms;     /* the longest that we have lately noted there */
    bool wants_health_check;   /* at once */
    bool wants_command_counts; /* with each health check */
    bool lacks_marks;          /* and it is for this client to copy them */
    uint64_t passed_over;
    int64_t awaited_until_ns; /* by a close, because an adoption has found it still connecting */
    const char *label;
    char details[CAUSE_COUNT][DETAIL_SIZE]; /* the latest for each cause */
};

struct nodes {
    uint32_t count;
    nodeset all;
    nodeset usable;
    nodeset connecting; /* for the first time: worth waiting for */
    nodeset reborn;     /* since the locks were last told */
    uint32_t usher;     /* a usable node, and the same one for clients that can use the same */
    bool guard_off;
    bool is_audited;        /* so a cluster is asked for its settings */
    bool may_share_servers; /* their keys differ, so that is safe */
    /* No guard is shorter, so that a live holder has time to put its keys back. */
    int64_t least_guard_ns;
    bool may_have_rival; /* this and the next: see lists.h */
    nodeset rival_nodes;
    bool has_clock;
    int64_t clock_offset_ns; /* of the nodes' wall clocks from our steady one */
    struct node at[REDLOCK_NODES_MAX];
};

/* On memory that is zeroed. */
void nodes_init(struct nodes *nodes, uint32_t count);
void nodes_set_state(struct nodes *nodes, uint32_t node, redlock_cause state);

/* Gives a node the vote of its server, whose `run_id` is "" where it does not tell. Returns false,
 * with the other entry in `*twin`, if that server has a vote already. */
bool nodes_admit(struct nodes *nodes, uint32_t node, const char *run_id, uint32_t *twin);

/* As birth_take. A ping also shows whether the notes have changed, and a health check brings them.
 */
struct birth_news nodes_take_check(struct nodes *nodes, uint32_t node, const struct health *health,
                                   struct exchange exchange);
struct birth_news nodes_take_ping(struct nodes *nodes, uint32_t node, const struct health *health,
                                  struct exchange exchange);
struct birth_news nodes_take_health(struct nodes *nodes, uint32_t node, const struct health *health,
                                    struct exchange exchange, bool is_handshake);

/* Has each node get a health check at once. */
void nodes_ask_for_health(struct nodes *nodes);

/* Has the next command that leaves a key note its TTL again. */
void nodes_forget_ttls(struct nodes *nodes);

/* The Unix time by the nodes' clocks, or `wall_us` while none is usable. */
uint64_t nodes_clock_us(const struct nodes *nodes, int64_t now_ns, uint64_t wall_us);

/* When a quorum of `set` will have been up for `guard_ns`, and so will those of it that a rival
 * list may share; NEVER if it has too few. */
int64_t nodes_guard_end_ns(const struct nodes *nodes, nodeset set, int64_t guard_ns);

/* A grant that needs no second round has had its votes, and their notes, within this time. */
static inline int64_t nodes_prompt_vote_ns(const struct nodes *nodes) {
    return nodes->least_guard_ns / 3;
}

/* When it last answered a check or a health check. */
static inline int64_t node_heard_ns(const struct node *node) {
    return node->birth.clock.latest.heard_ns;
}

static inline bool is_quorum(const struct nodes *nodes, nodeset set) {
    return nodeset_count(set) > nodes->count / 2;
}

/* The nodes from which an answer can be expected. */
static inline nodeset nodes_expected(const struct nodes *nodes) {
    return nodes->usable | nodes->connecting;
}
