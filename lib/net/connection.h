/* One socket to one node on a libuv loop: resolving, trying each address, TLS, and bytes. */
#pragma once

#include "net/resolver.h"
#include "net/stream.h"

/* Any of these may close the connection. After `failed` it is closed already. */
struct network_listener {
    void (*connected)(void *context, uint32_t connection);
    void (*received)(void *context, uint32_t connection, struct span bytes);
    void (*failed)(void *context, uint32_t connection, const struct fault *fault);
    void (*writable)(void *context);
    void (*unused)(void *context);
};

/* What a client's connections share. It must outlive its users: libuv's handles and requests. */
struct network {
    uv_loop_t *loop;
    struct tls_context *tls;
    const struct network_listener *listener;
    void *context;
    uint64_t step_timeout_ms; /* for a lookup, and for each address */
    uint32_t users;
};

void network_release(struct network *network);

enum connection_state {
    CONNECTION_CLOSED,
    CONNECTION_RESOLVING,
    CONNECTION_CONNECTING,
    CONNECTION_SECURING,
    CONNECTION_OPEN,
};

struct connection {
    struct network *network;
    const struct address *address;
    uint32_t number;
    enum connection_state state;
    uv_timer_t timer;
    uint32_t ticks_left; /* of the timer, until this step of opening has failed */

    struct resolver *resolver; /* its node's */
    uint32_t first;            /* of the resolver's peers, in this attempt */
    uint32_t tried;
    uint64_t looked_up_ns; /* as the peers had it */

    int fd;
    uv_poll_t *poll; /* NULL with no socket */
    int events;
    struct tls *tls;
    bool heard; /* the peer has sent something */
};

void connection_init(struct connection *connection, struct network *network,
                     struct resolver *resolver, uint32_t number);

/* For each connection of a resolver whose lookup has ended. */
void connection_resolved(struct connection *connection);

/* The address must outlast the connection. */
void connection_open(struct connection *connection, const struct address *address);

/* Both do nothing to a closed connection. The second discards what has not been delivered. */
void connection_close(struct connection *connection);
void connection_reset(struct connection *connection);

/* For good. Its memory must stay until the network is unused. */
void connection_destroy(struct connection *connection);

/* Returns how many bytes went. If not all did, `writable` or `failed` follows. */
size_t connection_send(struct connection *connection, struct span bytes);

/* Reads what has arrived, and lets sends go on if there is room again, without waiting for the loop
 * to say so. */
void connection_catch_up(struct connection *connection);
