/* The client joins the lock core, the protocol and a host. It does no I/O itself: the host that
 * ships is a libuv loop (loop.c), and the tests have a simulated one. */
#pragma once

#include "base/log.h"
#include "client/link.h"
#include "lock/core.h"
#include "net/address.h"

struct host_ops {
    /* A clock that runs through suspend. Any thread calls it, also after the host is gone. */
    int64_t (*now_ns)(const void *host);
    uint64_t (*wall_us)(const void *host);
    /* Run client_turn soon, outside the current call. */
    void (*wake)(void *host);
    /* Ends in link_connected or link_failed, perhaps at once. */
    void (*connect)(void *host, struct link *link);
    void (*disconnect)(void *host, struct link *link);
    /* Returns how many bytes went, and wakes the client when more can. May call link_failed. */
    size_t (*send)(void *host, struct link *link, struct span bytes);
    /* Passes whatever has arrived to link_received. */
    void (*receive)(void *host);
};

enum { CAUSE_COUNT = REDLOCK_NODE_NO_MEMORY + 1, DESCRIPTION_SIZE = 8192 };

/* What the client keeps about one entry of the node list. */
struct member {
    struct address address;
    struct link commands;
    struct link offers;
    struct server_facts facts;              /* of the latest handshake, also one that failed */
    struct server_facts warned;             /* of the latest that the log has judged */
    char details[CAUSE_COUNT][DETAIL_SIZE]; /* the latest for each cause */
    uint64_t round_trip_us;
    uint64_t errors;
    uint64_t handshakes;
};

enum client_state {
    CLIENT_OPEN,
    CLIENT_FLUSHING,     /* closing, and still sending */
    CLIENT_DISCONNECTED, /* closing, with the last callbacks to make */
    CLIENT_CLOSED,       /* no more turns: the host winds itself up */
    CLIENT_ORPHANED,     /* kept only for the handles that are still out */
};

struct redlock_client {
    const struct host_ops *ops;
    void *host;
    enum client_state state;
    int64_t due_ns;
    int64_t flush_end_ns;

    struct core core;
    struct keyspace keyspace;
    struct list surveys;
    uint32_t max_locks;
    char client_name[CLIENT_NAME_MAX + 1];

    struct log log;
    bool warned_of_guard;
    bool has_quorum; /* as last reported */
    redlock_quorum_cb on_quorum;
    void *data;
    redlock_close_cb on_closed;
    void *closed_data;

    redlock_error error;
    char description[DESCRIPTION_SIZE];
    struct member members[];
};

struct client_random {
    uint8_t id[CLIENT_ID_LENGTH];
    uint64_t seed;
};

/* `options` comes from options_read_client. The host runs the first turn without being woken. */
redlock_status client_create(const redlock_client_options *options, const struct host_ops *ops,
                             void *host, const struct client_random *random,
                             redlock_client **created, redlock_error *error);

/* Decides, calls back and writes. Afterwards the host sets its timer for `due_ns`, or winds up
 * if the state is CLIENT_CLOSED. Returns whether the next turn should follow at once. */
bool client_turn(redlock_client *client);

/* The host's last call. It makes the close callback, if there is one. */
void client_finish(redlock_client *client);

/* Frees an orphaned client once its last handle is gone. */
void client_collect(redlock_client *client);

/* Refuses a call on a client that is closing. */
redlock_status client_check_open(redlock_client *client);

static inline int64_t client_now_ns(const redlock_client *client) {
    return client->ops->now_ns(client->host);
}

static inline void client_wake(redlock_client *client) {
    client->ops->wake(client->host);
}

static inline redlock_client *client_of(struct core *core) {
    return CONTAINER_OF(core, redlock_client, core);
}
