/* One socket to one node on a libuv loop: resolving, trying each address, TLS, and bytes. */
#pragma once

#include <uv.h>

#include "net/address.h"
#include "net/stream.h"

/* Any of these may close the connection. After `failed` it is closed already. */
struct connection_listener {
    void (*connected)(void *context);
    void (*received)(void *context, struct span bytes);
    void (*writable)(void *context);
    void (*failed)(void *context, const struct fault *fault);
};

/* What a client's connections share. It must outlive its users: libuv's handles and requests. */
struct network {
    uv_loop_t *loop;
    struct tls_context *tls;
    const struct connection_listener *listener;
    uint64_t step_timeout_ms; /* for a lookup, and for each address */
    uint32_t users;
    void (*on_unused)(void *context);
    void *context;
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
    void *context;
    enum connection_state state;
    uv_timer_t timer;

    uv_getaddrinfo_t lookup;
    bool looking_up;        /* a lookup cannot be stopped, so it may outlast its attempt */
    struct addrinfo *found; /* by the latest lookup that succeeded */
    uint32_t preferred;     /* which of them to try first */
    uint32_t tried;         /* in this attempt */

    int fd;
    uv_poll_t *poll; /* NULL with no socket */
    int events;
    struct tls *tls;
    bool heard; /* the peer has sent something */
};

void connection_init(struct connection *connection, struct network *network,
                     const struct address *address, void *context);
void connection_open(struct connection *connection);

/* Does nothing to a closed connection. */
void connection_close(struct connection *connection);

/* For good. Its memory must stay until the network is unused. */
void connection_destroy(struct connection *connection);

/* Returns how many bytes went. If not all did, `writable` or `failed` follows. */
size_t connection_send(struct connection *connection, struct span bytes);

/* Reads what has arrived, without waiting for the loop to say so. */
void connection_receive(struct connection *connection);
