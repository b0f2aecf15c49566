/* All that a host gives a client, and all that it may call. The client does no I/O and reads no
 * clock itself. The host that ships is a libuv loop, and the tests have a simulated one. */
#pragma once

#include "base/fault.h"
#include "net/nodelist.h"
#include "protocol/format/keys.h"

/* A client numbers its connections from 0, with this many in a row for each node. Then come as
 * many for each referee that it has room for, which uses the first. Those in a row lead to one
 * place.
 */
enum { CONNECTIONS_PER_NODE = 3 };

struct host_ops {
    /* A clock that runs through suspend. Any thread calls it, also after the host is gone. */
    int64_t (*now_ns)(const void *host);
    uint64_t (*wall_us)(const void *host);
    /* Runs client_turn soon, outside the current call. */
    void (*wake)(void *host);
    /* Ends in client_connected or client_failed, perhaps at once. */
    void (*connect)(void *host, uint32_t connection, const struct address *address);
    /* Does nothing to a connection that is closed. `discards` what has not been delivered yet. */
    void (*disconnect)(void *host, uint32_t connection, bool discards);
    /* Returns how many bytes went, and runs a turn when more can. May call client_failed. */
    size_t (*send)(void *host, uint32_t connection, struct span bytes);
    /* Passes whatever has arrived to client_received. A send that fell short must then be tried
     * again. */
    void (*receive)(void *host);
};

struct host {
    const struct host_ops *ops;
    void *context;
    struct {
        uint8_t id[CLIENT_ID_LENGTH];
        uint64_t seed;
    } random;
};

static inline int64_t host_now_ns(const struct host *host) {
    return host->ops->now_ns(host->context);
}

/* What the host is to do after a turn. */
struct next_turn {
    bool at_once;
    int64_t due_ns; /* at the latest */
    bool never;     /* the client has closed: wind up, and call client_finish */
};

/* The options have been checked. It takes over the addresses, unless it returns NULL for lack of
 * memory. The host runs the first turn without being woken. */
redlock_client *client_create(const redlock_client_options *options,
                              const struct address_list *addresses, const struct host *host);

/* Decides, calls back and writes. */
struct next_turn client_turn(redlock_client *client);

/* Each of these may call `disconnect`. `lookup_age_ns` is the time since the start of the lookup
 * that gave the address, or 0 if there was none. */
void client_connected(redlock_client *client, uint32_t connection, int64_t lookup_age_ns);
void client_received(redlock_client *client, uint32_t connection, struct span bytes);
void client_failed(redlock_client *client, uint32_t connection, const struct fault *fault);

/* The host's last call. It makes the close callback, if there is one. */
void client_finish(redlock_client *client);
