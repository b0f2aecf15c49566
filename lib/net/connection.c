#include "net/connection.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* The buffer holds a whole TLS record, so none is left where polling cannot see it. The limit
 * on reads keeps a chatty peer from holding up the loop. */
enum { READ_SIZE = 16384, READS_MAX = 16 };

enum { TICKS_PER_STEP = 10 };

static void try_next_address(struct connection *connection, struct fault *fault);
static void on_poll(uv_poll_t *poll, int status, int events);

void network_release(struct network *network) {
    if (--network->users == 0) {
        network->listener->unused(network->context);
    }
}

void connection_init(struct connection *connection, struct network *network,
                     struct resolver *resolver, uint32_t number) {
    *connection = (struct connection){.network = network, .resolver = resolver, .number = number};
    uv_timer_init(network->loop, &connection->timer);
    connection->timer.data = connection;
    network->users++;
}

static void on_poll_closed(uv_handle_t *poll) {
    struct network *network = ((struct connection *)poll->data)->network;
    free(poll);
    network_release(network);
}

void connection_close(struct connection *connection) {
    uv_timer_stop(&connection->timer);
    tls_close(connection->tls);
    connection->tls = NULL;
    if (connection->poll != NULL) {
        uv_close((uv_handle_t *)connection->poll, on_poll_closed);
        close(connection->fd);
        connection->poll = NULL;
    }
    /* An address that takes connections and says nothing must not hide the others. */
    if (connection->state == CONNECTION_OPEN && !connection->heard) {
        connection->resolver->preferred = connection->first + connection->tried;
    }
    connection->state = CONNECTION_CLOSED;
}

void connection_reset(struct connection *connection) {
    if (connection->poll != NULL) {
        setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    }
    connection_close(connection);
}

static void on_timer_closed(uv_handle_t *timer) {
    struct connection *connection = timer->data;
    network_release(connection->network);
}

void connection_destroy(struct connection *connection) {
    connection_close(connection);
    uv_close((uv_handle_t *)&connection->timer, on_timer_closed);
}

static void fail(struct connection *connection, const struct fault *fault) {
    connection_close(connection);
    connection->network->listener->failed(connection->network->context, connection->number, fault);
}

static void watch(struct connection *connection, int events) {
    if (events != connection->events) {
        connection->events = events;
        uv_poll_start(connection->poll, events, on_poll);
    }
}

static void continue_opening(struct connection *connection) {
    struct fault fault;
    enum io_result result = IO_DONE;
    if (connection->state == CONNECTION_CONNECTING) {
        int error = 0;
        getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        if (error != 0) {
            socket_fault(&fault, "cannot connect", error);
            try_next_address(connection, &fault);
            return;
        }
        connection->state = CONNECTION_SECURING;
    }
    if (connection->tls != NULL) {
        result = tls_handshake(connection->tls, &fault);
    }
    if (result == IO_FAILED) {
        try_next_address(connection, &fault);
        return;
    }
    watch(connection, result == IO_WANT_WRITE ? UV_WRITABLE : UV_READABLE);
    if (result == IO_DONE) {
        uv_timer_stop(&connection->timer);
        connection->state = CONNECTION_OPEN;
        connection->resolver->preferred = connection->first + connection->tried - 1;
        connection->heard = false;
        connection->network->listener->connected(connection->network->context, connection->number);
    }
}

static void receive(struct connection *connection) {
    char buffer[READ_SIZE];
    struct fault fault;
    for (uint32_t reads = 0; reads < READS_MAX && connection->state == CONNECTION_OPEN; reads++) {
        size_t length = sizeof buffer;
        const bool secure = connection->tls != NULL;
        const enum io_result result = secure ? tls_read(connection->tls, buffer, &length, &fault)
                                             : socket_read(connection->fd, buffer, &length, &fault);
        if (result == IO_FAILED) {
            fail(connection, &fault);
        }
        if (result != IO_DONE) {
            return;
        }
        connection->heard = true;
        connection->network->listener->received(connection->network->context, connection->number,
                                                (struct span){buffer, length});
        if (!secure && length < sizeof buffer) {
            return;
        }
    }
}

void connection_catch_up(struct connection *connection) {
    receive(connection);
    /* A send would not tell: the socket of a frozen server still takes a few bytes. */
    if (connection->state == CONNECTION_OPEN && (connection->events & UV_WRITABLE) != 0 &&
        poll(&(struct pollfd){.fd = connection->fd, .events = POLLOUT}, 1, 0) > 0) {
        watch(connection, UV_READABLE);
    }
}

size_t connection_send(struct connection *connection, struct span bytes) {
    struct fault fault;
    size_t sent = 0;
    while (sent < bytes.length && (connection->events & UV_WRITABLE) == 0) {
        size_t length = bytes.length - sent;
        const enum io_result result =
            connection->tls != NULL
                ? tls_write(connection->tls, bytes.bytes + sent, &length, &fault)
                : socket_write(connection->fd, bytes.bytes + sent, &length, &fault);
        if (result == IO_DONE) {
            sent += length;
        } else if (result == IO_FAILED) {
            /* A server that hangs up often says why first. */
            receive(connection);
            if (connection->state == CONNECTION_OPEN) {
                fail(connection, &fault);
            }
            break;
        } else {
            watch(connection, UV_READABLE | UV_WRITABLE);
        }
    }
    return sent;
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    /* On a socket error libuv stops watching, and leaves it to us to learn which. */
    connection->events = status < 0 ? 0 : connection->events;
    if (connection->state != CONNECTION_OPEN) {
        continue_opening(connection);
        return;
    }
    if (status < 0 || (events & UV_READABLE) != 0) {
        receive(connection);
    }
    if (connection->state == CONNECTION_OPEN && (status < 0 || (events & UV_WRITABLE) != 0)) {
        watch(connection, UV_READABLE);
        connection->network->listener->writable(connection->network->context);
    }
}

static void on_tick(uv_timer_t *timer) {
    struct connection *connection = timer->data;
    struct fault fault;
    if (--connection->ticks_left > 0) {
        return;
    }
    if (connection->state == CONNECTION_RESOLVING) {
        fault_set(&fault, REDLOCK_NODE_UNREACHABLE, "looking up its name takes too long");
    } else if (connection->state == CONNECTION_SECURING) {
        fault_set(&fault, REDLOCK_NODE_SLOW,
                  "the TLS handshake timed out, as it does on a port that needs redis://");
    } else {
        fault_set(&fault, REDLOCK_NODE_UNREACHABLE, "connecting timed out");
    }
    try_next_address(connection, &fault);
}

/* A stall of ours must not count against the node. However long it is, it takes only one tick. */
static void start_step(struct connection *connection, enum connection_state state,
                       uint64_t timeout_ms) {
    const uint64_t tick_ms = (timeout_ms + TICKS_PER_STEP - 1) / TICKS_PER_STEP;
    connection->state = state;
    connection->ticks_left = TICKS_PER_STEP;
    uv_update_time(connection->network->loop);
    uv_timer_start(&connection->timer, on_tick, tick_ms, tick_ms);
}

static bool dial(struct connection *connection, const struct peer *peer, struct fault *fault) {
    const int fd = socket_open(peer->any.sa_family);
    if (fd < 0) {
        return socket_fault(fault, "cannot make a socket", errno);
    }
    if (peer->any.sa_family != AF_UNIX) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    if (connect(fd, &peer->any, peer->size) != 0 && errno != EINPROGRESS) {
        socket_fault(fault, "cannot connect", errno);
        close(fd);
        return false;
    }
    uv_poll_t *poll = malloc(sizeof *poll);
    if (poll == NULL || uv_poll_init(connection->network->loop, poll, fd) != 0) {
        free(poll);
        close(fd);
        return fault_set(fault, REDLOCK_NODE_NO_MEMORY, "no memory to watch a socket");
    }
    poll->data = connection;
    connection->network->users++;
    connection->fd = fd;
    connection->poll = poll;
    connection->events = 0;
    if (connection->address->tls) {
        connection->tls = tls_open(connection->network->tls, fd, connection->address->place.host);
        if (connection->tls == NULL) {
            connection_close(connection);
            return fault_set(fault, REDLOCK_NODE_NO_MEMORY, "no memory for TLS");
        }
    }
    watch(connection, UV_WRITABLE);
    start_step(connection, CONNECTION_CONNECTING, connection->network->step_timeout_ms);
    return true;
}

/* Fails with `fault`, or a later address's, when none is left. */
static void try_next_address(struct connection *connection, struct fault *fault) {
    connection_close(connection);
    const struct peers *peers = &connection->resolver->peers;
    connection->looked_up_ns = peers->looked_up_ns;
    while (connection->tried < peers->count) {
        if (dial(connection, &peers->at[(connection->first + connection->tried++) % peers->count],
                 fault)) {
            return;
        }
    }
    fail(connection, fault);
}

/* When a lookup fails, the addresses of the last good one are still worth a try. */
void connection_resolved(struct connection *connection) {
    const char *problem = connection->resolver->problem;
    if (connection->state == CONNECTION_RESOLVING) {
        struct fault fault;
        fault_set(&fault, REDLOCK_NODE_UNREACHABLE, "cannot look up its name: %s",
                  problem != NULL ? problem : "it has no address");
        try_next_address(connection, &fault);
    }
}

void connection_open(struct connection *connection, const struct address *address) {
    struct resolver *resolver = connection->resolver;
    resolver_aim(resolver, &address->place);
    const bool was_looking_up = resolver->lookup != NULL;
    connection->address = address;
    connection->first = resolver->preferred;
    connection->tried = 0;
    connection->state = CONNECTION_RESOLVING;
    resolver_refresh(resolver, address);
    /* The name may have moved, so a lookup gets a moment even where the last address is known. */
    if (resolver->lookup == NULL || (was_looking_up && resolver->peers.count > 0)) {
        connection_resolved(connection);
    } else {
        const uint64_t timeout_ms = connection->network->step_timeout_ms;
        start_step(connection, CONNECTION_RESOLVING,
                   resolver->peers.count > 0 ? timeout_ms / 8 : timeout_ms);
    }
}
