/* Hosts a client on a libuv loop. */
#include <stdlib.h>
#include <time.h>

#include "api/options.h"
#include "base/units.h"
#include "client/client.h"
#include "net/connection.h"

struct loop_host {
    redlock_client *client;
    struct network network;
    uv_idle_t idle; /* active while a turn is wanted, which also keeps the loop from blocking */
    uv_timer_t timer;
    int64_t timer_due_ns;
    uint32_t connection_count;
    struct connection connections[]; /* for each node, its commands and then its offers */
};

static int64_t read_clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Unlike CLOCK_MONOTONIC, and libuv's clock with it, this one counts time spent suspended. */
static int64_t now_ns(const void *host) {
    (void)host;
    return read_clock_ns(CLOCK_BOOTTIME);
}

static uint64_t wall_us(const void *host) {
    (void)host;
    return (uint64_t)(read_clock_ns(CLOCK_REALTIME) / NS_PER_US);
}

static void on_wound_up(void *context) {
    struct loop_host *host = context;
    redlock_client *client = host->client;
    tls_context_close(host->network.tls);
    free(host);
    client_finish(client);
}

static void on_handle_closed(uv_handle_t *handle) {
    network_release(&((struct loop_host *)handle->data)->network);
}

static void wind_up(struct loop_host *host) {
    for (uint32_t i = 0; i < host->connection_count; i++) {
        connection_destroy(&host->connections[i]);
    }
    uv_close((uv_handle_t *)&host->idle, on_handle_closed);
    uv_close((uv_handle_t *)&host->timer, on_handle_closed);
}

static void on_timer(uv_timer_t *timer);

/* A timer that is too early is left alone: that costs one empty turn, not a call in every turn. */
static void set_timer(struct loop_host *host, int64_t due_ns) {
    if (due_ns >= host->timer_due_ns) {
        return;
    }
    host->timer_due_ns = due_ns;
    uv_update_time(host->network.loop);
    /* At least 1 ms, since zero starves I/O in older libuv. At most 1 s, since libuv's timers
     * stand still while the machine is suspended. */
    const int64_t delay_ms = (due_ns - now_ns(host) + NS_PER_MS - 1) / NS_PER_MS;
    uv_timer_start(&host->timer, on_timer, (uint64_t)later(1, earlier(delay_ms, 1000)), 0);
}

static void on_idle(uv_idle_t *idle) {
    struct loop_host *host = idle->data;
    const bool more = client_turn(host->client);
    if (host->client->state == CLIENT_CLOSED) {
        wind_up(host);
    } else if (!more) {
        uv_idle_stop(idle);
        set_timer(host, earlier(host->client->due_ns, NEVER - NS_PER_S));
    }
}

static void wake(void *context) {
    uv_idle_start(&((struct loop_host *)context)->idle, on_idle);
}

static void on_timer(uv_timer_t *timer) {
    struct loop_host *host = timer->data;
    host->timer_due_ns = NEVER;
    wake(host);
}

static struct connection *connection_of(void *context, const struct link *link) {
    return &((struct loop_host *)context)->connections[2 * link->node + link->subscriber];
}

static void connect_link(void *host, struct link *link) {
    connection_open(connection_of(host, link));
}

static void disconnect_link(void *host, struct link *link) {
    connection_close(connection_of(host, link));
}

static size_t send_on_link(void *host, struct link *link, struct span bytes) {
    return connection_send(connection_of(host, link), bytes);
}

static void receive_on_all(void *context) {
    struct loop_host *host = context;
    for (uint32_t i = 0; i < host->connection_count; i++) {
        connection_receive(&host->connections[i]);
    }
}

static const struct host_ops loop_ops = {
    .now_ns = now_ns,
    .wall_us = wall_us,
    .wake = wake,
    .connect = connect_link,
    .disconnect = disconnect_link,
    .send = send_on_link,
    .receive = receive_on_all,
};

static void on_connected(void *link) {
    link_connected(link);
}

static void on_received(void *link, struct span bytes) {
    link_received(link, bytes);
}

static void on_writable(void *link) {
    client_wake(((struct link *)link)->client);
}

static void on_failed(void *link, const struct fault *fault) {
    link_failed(link, fault);
}

static const struct connection_listener listener = {
    .connected = on_connected,
    .received = on_received,
    .writable = on_writable,
    .failed = on_failed,
};

static redlock_status attach(redlock_client *client, uv_loop_t *loop,
                             const redlock_client_options *options, redlock_error *error) {
    const uint32_t connection_count = 2 * client->core.roster.count;
    struct loop_host *host = calloc(1, sizeof *host + connection_count * sizeof(struct connection));
    if (host == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a client");
    }
    host->client = client;
    host->timer_due_ns = NEVER;
    host->connection_count = connection_count;
    host->network = (struct network){.loop = loop,
                                     .listener = &listener,
                                     .step_timeout_ms = 2 * options->timeout_ms,
                                     .users = 2, /* the idle handle and the timer */
                                     .on_unused = on_wound_up,
                                     .context = host};
    FOR_EACH_NODE (node, client->core.roster.all) {
        if (client->members[node].address.tls && host->network.tls == NULL) {
            const redlock_status status = tls_context_open(&host->network.tls, options, error);
            if (status != REDLOCK_OK) {
                free(host);
                return status;
            }
        }
    }

    FOR_EACH_NODE (node, client->core.roster.all) {
        struct member *member = &client->members[node];
        connection_init(connection_of(host, &member->commands), &host->network, &member->address,
                        &member->commands);
        connection_init(connection_of(host, &member->offers), &host->network, &member->address,
                        &member->offers);
    }
    uv_idle_init(loop, &host->idle);
    uv_timer_init(loop, &host->timer);
    host->idle.data = host->timer.data = client->host = host;
    wake(host);
    return REDLOCK_OK;
}

redlock_status redlock_client_open(uv_loop_t *loop, const redlock_client_options *options,
                                   redlock_client **client, redlock_error *error) {
    if (client != NULL) {
        *client = NULL;
    }
    if (loop == NULL || client == NULL) {
        return refuse(error, REDLOCK_BAD_ARGUMENT, "the loop or the place for the client is NULL");
    }
    redlock_client_options checked;
    redlock_status status = options_read_client(&checked, options, error);
    if (status != REDLOCK_OK) {
        return status;
    }
    struct client_random random;
    const int random_error = uv_random(NULL, NULL, &random, sizeof random, 0, NULL);
    if (random_error != 0) {
        return refuse(error, REDLOCK_BAD_CONFIG, "the system gives no randomness for tokens: %s",
                      uv_strerror(random_error));
    }
    redlock_client *created = NULL;
    status = client_create(&checked, &loop_ops, NULL, &random, &created, error);
    if (status != REDLOCK_OK) {
        return status;
    }
    status = attach(created, loop, &checked, error);
    if (status != REDLOCK_OK) {
        client_finish(created);
        return status;
    }
    *client = created;
    return REDLOCK_OK;
}
