/* Keeps one connection to one node going: backoff, pings, and what the core hears of it. Each
 * node has a link for commands, and one for offers once a waiter has met contention. */
#pragma once

#include "protocol/session.h"

enum link_state { LINK_DOWN, LINK_CONNECTING, LINK_GREETING, LINK_UP, LINK_SHUT };

struct link {
    redlock_client *client;
    uint32_t node;
    bool subscriber;
    enum link_state state;
    struct session *session;
    redlock_cause logged; /* the latest trouble that was, so that it is said once */
    uint32_t failures;    /* in a row */
    int64_t retry_ns;
    int64_t up_ns;
    int64_t heard_ns; /* the latest reply, or when one began to be owed */
    int64_t pinged_ns;
};

/* From the host. Each may call its `disconnect`. */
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
