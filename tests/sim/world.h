/* A virtual clock, network and nodes, on which real clients run. Everything that happens follows
 * from the seed and the calls made. */
#pragma once

#include "base/units.h"
#include "client/host.h"
#include "protocol/format/record.h"

enum { WORLD_NODES_MAX = 7, WORLD_HOSTS_MAX = 100, WIRES_MAX = 1024 };

#define WORLD_EPOCH_S INT64_C(1800000000)

struct packet;

/* One direction of a connection. Packets arrive in order. */
struct lane {
    struct packet *first;
    struct packet *last;
};

struct wire {
    struct sim_host *host;
    uint32_t connection;
    bool open; /* at the client's end */
    uint32_t node;
    bool dropped; /* silently: nothing gets through, and neither end is told */
    bool served;  /* the node's end is open */
    struct lane to_node;
    struct lane to_host;
    struct redisReader *commands;
    char channel[64];
    int64_t lookup_age_ns;
    int64_t sent_ns; /* of the bytes that the node is reading */
};

struct sim_node {
    bool up;
    bool drops_messages;
    bool has_eavesdropper; /* who subscribes to every channel by a pattern */
    bool refuses_connections;
    bool is_full_of_clients; /* it turns new ones away, even while it is frozen */
    bool denies_info;
    bool evicts;        /* this holds from its next start */
    uint32_t server;    /* the node to which its address leads */
    int64_t born_ns;    /* when it last lost keys */
    uint32_t emptyings; /* times that all its keys were replaced */
    int64_t skew_ms;    /* of its clock; a change is a step */
    int64_t frozen_until_ns;
    int64_t fast_ppm;
    uint64_t bytes;       /* to it and from it */
    uint64_t connections; /* that have been tried */
};

/* A process with one client. */
struct sim_host {
    struct world *world;
    uint32_t index;
    redlock_client *client; /* NULL when there is none, or it has closed */
    int64_t fast_ppm;
    int64_t wall_skew_ns;
    int64_t paused_until_ns;
    int64_t cut_until_ns[WORLD_NODES_MAX];
    int64_t delay_ns[WORLD_NODES_MAX];       /* each way, on top of the jitter */
    int64_t reply_delay_ns[WORLD_NODES_MAX]; /* on top of that, on the way back */
    int64_t lookups_fail_since_ns; /* unless 0: each address leads where it did at first */
    int64_t turn_ns;
    bool in_turn;
    bool has_more_to_write;
    bool crashed;
};

/* A command about locks that a node has just run for a client. */
struct deed {
    const struct wire *wire;
    const char *what;                    /* "set", or the name of a script */
    struct redisReply *const *arguments; /* each key is followed by what belongs to it */
    size_t argument_count;
    bool is_copying; /* it has the form for a node that keeps copies */
};

/* One key on one node, or its copy if it has been evicted. */
struct sight {
    char value[128]; /* "" if it is missing */
    int64_t last_ms; /* in which it lives, on the node's clock */
    uint64_t mark;
};

struct world {
    int64_t now_ns;
    uint64_t random;
    bool tracing;
    int64_t jitter_ns;
    uint32_t stall_odds; /* a client stalls before one write in this many; 0 for never */
    int64_t stall_ns;
    uint32_t short_write_odds; /* one write in this many takes only some of the bytes */
    uint32_t node_count;
    struct sim_node nodes[WORLD_NODES_MAX];
    struct sim_host hosts[WORLD_HOSTS_MAX];
    uint32_t host_count; /* up to the last that has had a client */
    struct wire *wires[WIRES_MAX];
    uint32_t wire_count;
    uint64_t commands; /* that nodes have run, pings and handshakes aside */
    /* Returns how many of the bytes the socket takes. It may stall the host. */
    size_t (*before_write)(const struct wire *wire, size_t length);
    void (*after_step)(struct world *world);
    void (*after_deed)(struct world *world, const struct deed *deed);
};

/* The program defines this. It does not return. */
_Noreturn void world_failed(const char *problem);

/* The nodes have been up for two hours. */
void world_init(struct world *world, uint64_t seed, uint32_t node_count);

/* Crashes the clients that are left. Their locks' handles must still be released. */
void world_destroy(struct world *world);

/* From 0 up to, but not including, `limit`. */
int64_t world_draw(struct world *world, int64_t limit);
PRINTF_LIKE(2) void world_trace(const struct world *world, const char *format, ...);
void world_run_until(struct world *world, int64_t end_ns);

/* Nodes are called n0, n1 and so on. If `options` lists none, it gets them all. */
redlock_client *host_open(struct sim_host *host, const redlock_client_options *options);

/* Nothing more leaves the host. Its locks get their last callbacks here, and not in a turn. */
void host_crash(struct sim_host *host);

/* Lets the world go on without a host that is in the middle of its turn. */
void host_stall(struct sim_host *host, int64_t duration_ns);

/* The client sees its connections to the node break; some of what it sent lands `late_ns` later. */
void host_reset(struct sim_host *host, uint32_t node, int64_t late_ns);

/* As a NAT that forgets them. New ones work. */
void host_drop(struct sim_host *host, uint32_t node);

void node_kill(struct world *world, uint32_t node);

/* Empty. */
void node_start(struct world *world, uint32_t node);

/* It loses its locks and marks, and keeps its uptime and its connections. */
void node_promote(struct world *world, uint32_t node, bool is_another);

/* `replica` is a node that is in no list. It has the birth record, or with `has_everything` all
 * keys. */
void node_promote_beside(struct world *world, uint32_t replica, uint32_t primary,
                         bool has_everything);

/* The same for a replica that is running already. */
void node_take_over(struct world *world, uint32_t replica, uint32_t primary, bool has_everything);

/* Takes the keys of a cluster's vote to another node. */
void node_move_vote(uint32_t from, uint32_t to, uint32_t vote, bool loses_keys);

void node_save(uint32_t node);
void node_start_from_snapshot(struct world *world, uint32_t node);

/* With `swaps`, its keys change places with those of another database. */
void node_flush(struct world *world, uint32_t node, bool swaps);
/* That is a birth, unless the node keeps copies and the key is not its ledger. */
void node_evict(struct world *world, uint32_t node, const char *key);

/* Changes what its INFO says: see `boot` in model.lua. */
void node_set(struct world *world, uint32_t node, const char *fact, int64_t value);

/* Puts a crowd of waiters, whose clients have died, at the head of the queue. */
void node_crowd(struct world *world, uint32_t node, const char *queue);

/* A command, or a key. */
void node_deny(uint32_t node, const char *command);
void node_allow(uint32_t node, const char *command);

/* Runs a command whose words end with NULL. The reply is RESP, and lasts until the next one. */
struct span node_run(struct world *world, uint32_t node, const char *const *words);
static inline const char *node_run_for_text(struct world *world, uint32_t node,
                                            const char *const *words) {
    return node_run(world, node, words).bytes;
}
#define NODE_RUN(world, node, ...)                                                                 \
    node_run_for_text(world, node, (const char *const[]){__VA_ARGS__, NULL})

struct sight node_look(struct world *world, uint32_t node, const char *key);
/* For a key that is shared: the last millisecond for which the reader is in, or 0. */
int64_t node_reader_until_ms(struct world *world, uint32_t node, const char *key,
                             const char *token);
struct record node_record(struct world *world, uint32_t node);
int64_t node_clock_ms(const struct world *world, uint32_t node);

/* When, on the world's clock, that millisecond of the node's is over. */
int64_t node_end_of_ms(const struct world *world, uint32_t node, int64_t ms);

/* Some lock or queue key, or NULL. */
const char *node_leftover(struct world *world, uint32_t node);

/* ---- Between world.c and node.c. */

void node_forget_all(void);
void node_boot(struct world *world, uint32_t node, int64_t age_ns);
void node_receive(struct world *world, struct wire *wire, struct span bytes);
void wire_reply(struct wire *wire, struct span bytes);
