/* Keeps a node's connections going: backoff, silence, and what the scheduler hears of it. */
#pragma once

#include "client/links.h"

void link_connect(struct link *link);
void link_connected(struct link *link, int64_t lookup_age_ns);
void link_received(struct link *link, struct span bytes);

/* Hangs up, logs why, and backs off. */
void link_fail(struct link *link, const struct fault *fault);

/* The same for a fault of its connection, which may say something of the others too. */
void link_failed(struct link *link, const struct fault *fault);

/* Hangs up without a word. Rounds that wait for the commands get `cause`. */
void link_hang_up(struct link *link, redlock_cause cause);

/* The node keeps its connection, and gets only cleanups until it answers. */
void link_pass_over(struct link *link, const struct fault *fault);

/* Whether it is up, and connected to the server that has the node's vote. */
bool link_has_reached_node(const struct link *link);

/* Connects again at once, since a spare alone works or has reached another server. */
void link_replace(struct link *commands);

/* Sends what a short write has left over. A node cannot answer half a command, so its silence
 * starts anew if any of that leaves. The link may fail. */
void link_send_rest(struct link *link);

/* Writes, and returns when the next ping is due. */
int64_t link_flush(struct link *link, int64_t now_ns);
