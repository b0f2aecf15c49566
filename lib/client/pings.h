/* Decides what a link asks its node between commands, and passes on what the answers show. See
 * protocol/server/health.h for checks, pings and health checks. */
#pragma once

#include "client/links.h"

/* For a new connection. Returns the health check for its handshake. */
struct health_request pings_begin(struct link *link);

/* Whether its server has been promoted. The guard must not begin before the address leads there,
 * and only a new connection after a recent lookup shows that. */
bool pings_need_new_connection(const struct link *link);

/* Whether a link that has been greeted is to ask again before it carries commands. */
bool pings_prolong_greeting(struct link *link);

/* Each of these takes an answer on the link for commands. */
void pings_take_handshake(struct link *link);
void pings_take_pong(struct link *link);
void pings_take_check(struct link *link);

/* Sends what is due. */
void pings_send(struct link *link, int64_t now_ns);

int64_t pings_due_ns(const struct link *link);
