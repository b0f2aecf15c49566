/* Keeps one connection to one node going: backoff, pings, and what the scheduler hears of it. */
#pragma once

#include "client/host.h"
#include "lock/lock.h"
#include "protocol/session.h"

/* What a client's links share. */
struct links {
    struct host host;
    struct locks *locks;
    struct keyspace keyspace;
    char client_name[CLIENT_NAME_MAX + 1];
};

enum link_state { LINK_DOWN, LINK_CONNECTING, LINK_GREETING, LINK_UP, LINK_SHUT };

struct link {
    struct endpoint *endpoint;
    uint32_t connection; /* its number for the host */
    enum link_state state;
    struct session *session;
    redlock_cause logged; /* the latest trouble that was, so that it is said once */
    uint32_t failures;    /* in a row */
    int64_t retry_ns;
    int64_t up_ns;
    int64_t heard_ns; /* the latest reply, or when one began to be owed */
    int64_t pinged_ns;
};

/* One entry of the node list. Its link for offers connects once a waiter has met contention. */
struct endpoint {
    struct links *links;
    uint32_t node;
    struct address address;
    struct link commands;
    struct link offers;
    struct server_facts facts;  /* of the latest handshake, also one that failed */
    struct server_facts warned; /* of the latest that the log has judged */
    bool warnings_due;
    uint64_t round_trip_us;
    uint64_t errors;
    uint64_t handshakes;
};

static inline int64_t host_now_ns(const struct host *host) {
    return host->ops->now_ns(host->context);
}

void link_connected(struct link *link);
void link_received(struct link *link, struct span bytes);
void link_failed(struct link *link, const struct fault *fault);

/* Judges silence. Everything that had arrived by `now_ns` must have been received. */
void link_watch(struct link *link, int64_t now_ns);

/* Connects or writes, and returns when the link next needs a turn. */
int64_t link_flush(struct link *link, int64_t now_ns);

/* Whether a closing client should wait for it: it has commands to send or to see answered, on a
 * connection that works or broke only a moment ago. */
bool link_is_flushing(const struct link *link);

/* For good. */
void link_shut(struct link *link);
