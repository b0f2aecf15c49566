/* What each node really did, as seen from its side. Two holders need a rare coincidence, so the
 * ledger checks the causes: every promise that a client makes must be backed by the nodes. */
#pragma once

#include "world.h"

/* The last names are the slots of the first one's semaphore. */
enum {
    PLAIN_NAMES = 3,
    SLOTS = 2,
    NAMES = PLAIN_NAMES + SLOTS,
    LEDGER_FENCES = 256,
    PROMISES_MAX = 64
};

extern const char *const lock_names[NAMES];

/* One name on one node, after the latest command. */
struct standing {
    struct sight sight;
    uint32_t emptyings;     /* of the node that it was seen on */
    uint32_t promise_count; /* one for a writer, and one for each reader */
    struct promise {
        struct record *record;
        int64_t last_ms;
    } promises[PROMISES_MAX];
};

struct ledger {
    struct world *world;
    uint32_t name_count;
    int64_t guard_ns[NAMES]; /* the least true age that a client's guard amounts to */
    int64_t least_guard_ns;
    void *records; /* a tsearch tree, by token */
    struct standing standings[WORLD_NODES_MAX][NAMES];
    struct standing snapshots[WORLD_NODES_MAX][NAMES];
    bool lets_evict; /* breaks may be forced */
    uint32_t breaks; /* that have begun; one at a time is in progress */
    uint32_t last_ended_break;
    uint64_t highest_fence[NAMES];
    uint64_t fences[NAMES][LEDGER_FENCES]; /* the latest that were given out */
    uint32_t fence_count[NAMES];
};

/* On a ledger of zeroes, once the nodes are set up. */
void ledger_open(struct ledger *ledger, struct world *world, uint32_t name_count);
void ledger_destroy(struct ledger *ledger);

/* Checks that the command took nothing from anyone, and notes what it vouches for. */
void ledger_record(struct ledger *ledger, const struct deed *deed);

/* Makes a node forget a key, as if it had expired. */
void ledger_expire(struct ledger *ledger, uint32_t node, uint32_t name);

/* As node_evict, node_save and node_start_from_snapshot. */
void ledger_evict(struct ledger *ledger, uint32_t node, uint32_t name);
void ledger_save(struct ledger *ledger, uint32_t node);
void ledger_start_from_snapshot(struct ledger *ledger, uint32_t node);

/* Until when a quorum of old enough nodes has promised to keep the token: by granting it, or
 * else by extending a key that was there already. */
int64_t ledger_backed_until_ns(struct ledger *ledger, const char *token, bool extended);

/* Which break, counted from 1, first sealed the token on any node; or 0. A break that had ended
 * before the token reached a node does not count. */
uint32_t ledger_sealed_by(struct ledger *ledger, const char *token);

/* The token is meant to stay until its TTL, as after a detach that has failed. */
void ledger_leave_token(struct ledger *ledger, const char *token);

/* Checks a fence as it is given out. */
void ledger_check_fence(struct ledger *ledger, const char *token, uint64_t fence);

/* The tokens that the node has for the name, and NULL after the last. It gives "" for one that is
 * meant to stay, being detached, and for one that came over a dead connection after its own
 * release. */
const char *ledger_token_on(struct ledger *ledger, uint32_t node, uint32_t name, uint32_t index);
