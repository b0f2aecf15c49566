/* What a client keeps for each node: an *endpoint*, which has a *link* for each connection. */
#pragma once

#include "client/finder.h"
#include "client/noting.h"
#include "client/repair.h"
#include "lock/core/lock.h"
#include "protocol/commands/session.h"

/* What a client's links share. */
struct links {
    struct host host;
    struct locks *locks;
    struct noting noting;
    struct repair repair;
    struct keyspace keyspace;
    char client_name[CLIENT_NAME_MAX + 1];
    struct credentials sentinel_login;
    struct address_map address_map;
    struct encoded encoded;   /* in this turn */
    bool is_idle;             /* the client has had no lock and no observer for a while */
    uint32_t shortest_ttl_ms; /* that it has been asked for, or the default if that is shorter */
};

enum link_state { LINK_DOWN, LINK_CONNECTING, LINK_GREETING, LINK_UP, LINK_SHUT };

/* See pings.h. */
struct pings {
    int64_t sent_ns; /* the latest ping or health check, or NEVER before the greeting is out */
    int64_t health_due_ns;   /* when nothing calls for one earlier */
    int64_t checks_asked_ns; /* no check that is still to be answered was sent before */
    uint32_t early;          /* that have been sent since the last that came at its time */
    bool is_wanted;          /* at once */

    /* What was sent last: */
    bool was_idle;
    bool has_health_check;
    bool has_note;

    /* The record that the latest health check has shown, and when one first did. */
    uint32_t examined_nonce;
    int64_t examined_ns;
};

struct link {
    struct endpoint *endpoint;
    enum purpose purpose;
    enum link_state state;
    struct session *session;
    redlock_cause logged; /* the latest trouble that was, so that it is said once */
    uint32_t failures;    /* in a row */
    uint32_t silences;    /* that have ended its latest connections */
    int64_t retry_ns;
    int64_t connected_ns; /* when it began to, or the lookup did that gave its address */
    int64_t up_ns;
    int64_t heard_ns; /* the latest reply, or when one began to be owed */
    struct pings pings;
};

/* One entry of the node list. */
struct endpoint {
    struct links *shared;
    uint32_t node;
    struct address address;
    struct keyspace keyspace;
    uint32_t hash_slot;            /* or REDLOCK_NO_SLOT */
    struct finder *finder;         /* NULL unless this entry has the seeds */
    const struct primary *primary; /* NULL for a server whose address is listed */
    int64_t doubted_ns;            /* since when the referees' word has been too old, or NEVER */
    struct link links[CONNECTIONS_PER_NODE]; /* by purpose */
    int64_t reached_ns;         /* when the latest connection that has reached its server set out */
    bool must_ask_address;      /* with a spare */
    uint32_t spare_delay_ppm;   /* of the most that a spare waits, drawn anew for each silence */
    struct server_facts facts;  /* of the latest handshake, also one that failed, or ping */
    struct server_facts warned; /* of the latest that the log has judged */
    uint32_t concerns;          /* that the log has been given */
    bool warnings_due;
    uint64_t round_trip_us;
    redlock_histogram round_trips;
    uint64_t errors;
    uint64_t handshakes;
};

static inline const struct host *host_of(const struct link *link) {
    return &link->endpoint->shared->host;
}

static inline struct scheduler *scheduler_of(const struct link *link) {
    return link->endpoint->shared->locks->scheduler;
}

static inline struct node *node_of(const struct link *link) {
    return &scheduler_of(link)->nodes.at[link->endpoint->node];
}

/* Its number for the host. */
static inline uint32_t connection_of(const struct link *link) {
    return link->endpoint->node * CONNECTIONS_PER_NODE + link->purpose;
}

/* Logs a line that follows the node's name. */
PRINTF_LIKE(3)
void link_log(const struct link *link, redlock_log_level level, const char *format, ...);

/* Whether its address may lead elsewhere by now. While lookups fail, a connection goes to the
 * address that the last good one gave. */
bool link_has_old_lookup(const struct link *link);
