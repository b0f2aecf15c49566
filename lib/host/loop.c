#include "host/loop.h"

#include <stdlib.h>
#include <time.h>

#include "base/units.h"
#include "net/connection.h"

/* The way to one node, or to one referee. */
struct site {
    struct resolver resolver; /* comes first */
    struct connection connections[CONNECTIONS_PER_NODE];
};

struct loop_host {
    redlock_client *client;
    struct network network;
    uv_idle_t idle; /* active while a turn is wanted, which also keeps the loop from blocking */
    uv_timer_t timer;
    int64_t timer_due_ns;
    uint32_t site_count; /* that have been set up: there is room for many more than most use */
    struct site sites[]; /* see CONNECTIONS_PER_NODE */
};

static struct connection *connection_at(void *host, uint32_t number) {
    struct site *site = &((struct loop_host *)host)->sites[number / CONNECTIONS_PER_NODE];
    return &site->connections[number % CONNECTIONS_PER_NODE];
}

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
    for (uint32_t i = 0; i < host->site_count * CONNECTIONS_PER_NODE; i++) {
        connection_destroy(connection_at(host, i));
    }
    for (uint32_t site = 0; site < host->site_count; site++) {
        resolver_close(&host->sites[site].resolver, on_handle_closed);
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
    const struct next_turn next = client_turn(host->client);
    if (next.never) {
        wind_up(host);
    } else if (!next.at_once) {
        uv_idle_stop(idle);
        set_timer(host, earlier(next.due_ns, NEVER - NS_PER_S));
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

static void on_lookup(struct resolver *resolver) {
    for (size_t i = 0; i < CONNECTIONS_PER_NODE; i++) {
        connection_resolved(&((struct site *)resolver)->connections[i]);
    }
}

static bool is_set_up(const struct loop_host *host, uint32_t connection) {
    return connection < host->site_count * CONNECTIONS_PER_NODE;
}

static void add_site(struct loop_host *host) {
    struct site *site = &host->sites[host->site_count];
    resolver_init(&site->resolver, host->network.loop, on_lookup);
    site->resolver.finished.data = host;
    host->network.users++;
    for (uint32_t i = 0; i < CONNECTIONS_PER_NODE; i++) {
        connection_init(&site->connections[i], &host->network, &site->resolver,
                        host->site_count * CONNECTIONS_PER_NODE + i);
    }
    host->site_count++;
}

static void connect_one(void *host, uint32_t connection, const struct address *address) {
    while (!is_set_up(host, connection)) {
        add_site(host);
    }
    connection_open(connection_at(host, connection), address);
}

static void disconnect_one(void *host, uint32_t connection, bool discards) {
    if (is_set_up(host, connection)) {
        (discards ? connection_reset : connection_close)(connection_at(host, connection));
    }
}

static size_t send_on_one(void *host, uint32_t connection, struct span bytes) {
    return connection_send(connection_at(host, connection), bytes);
}

static void receive_on_all(void *context) {
    struct loop_host *host = context;
    for (uint32_t i = 0; i < host->site_count * CONNECTIONS_PER_NODE; i++) {
        connection_catch_up(connection_at(host, i));
    }
}

static const struct host_ops ops = {now_ns,         wall_us,     wake,          connect_one,
                                    disconnect_one, send_on_one, receive_on_all};

static void on_connected(void *host, uint32_t connection) {
    const uint64_t looked_up_ns = connection_at(host, connection)->looked_up_ns;
    client_connected(((struct loop_host *)host)->client, connection,
                     looked_up_ns != 0 ? (int64_t)(uv_hrtime() - looked_up_ns) : 0);
}

static void on_received(void *host, uint32_t connection, struct span bytes) {
    client_received(((struct loop_host *)host)->client, connection, bytes);
}

static void on_failed(void *host, uint32_t connection, const struct fault *fault) {
    client_failed(((struct loop_host *)host)->client, connection, fault);
}

static const struct network_listener listener = {on_connected, on_received, on_failed, wake,
                                                 on_wound_up};

redlock_status loop_open_client(uv_loop_t *loop, const redlock_client_options *options,
                                const struct address_list *addresses, redlock_client **client,
                                redlock_error *error) {
    struct host seam = {.ops = &ops};
    const int failure = uv_random(NULL, NULL, &seam.random, sizeof seam.random, 0, NULL);
    if (failure != 0) {
        return refuse(error, REDLOCK_BAD_CONFIG, "the system gives no randomness for tokens: %s",
                      uv_strerror(failure));
    }
    struct tls_context *tls = NULL;
    for (uint32_t node = 0; node < addresses->count && tls == NULL; node++) {
        RETURN_UNLESS_OK(addresses->addresses[node].tls ? tls_context_open(&tls, options, error)
                                                        : REDLOCK_OK);
    }
    uint32_t site_count = addresses->count;
    for (uint32_t node = 0; node < addresses->count; node++) {
        site_count += address_referee_room(&addresses->addresses[node]);
    }
    struct loop_host *host = calloc(1, sizeof *host + site_count * sizeof(struct site));
    seam.context = host;
    *client = host != NULL ? client_create(options, addresses, &seam) : NULL;
    if (*client == NULL) {
        tls_context_close(tls);
        free(host);
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a client");
    }

    host->client = *client;
    host->timer_due_ns = NEVER;
    host->network = (struct network){.loop = loop,
                                     .tls = tls,
                                     .listener = &listener,
                                     .context = host,
                                     .step_timeout_ms = 2 * options->timeout_ms,
                                     .users = 2 /* the idle handle and the timer */};
    uv_idle_init(loop, &host->idle);
    uv_timer_init(loop, &host->timer);
    host->idle.data = host->timer.data = host;
    wake(host);
    return REDLOCK_OK;
}

redlock_status loop_reload_tls(const struct host *host, redlock_error *error) {
    struct tls_context *tls = ((struct loop_host *)host->context)->network.tls;
    return tls != NULL ? tls_context_load(tls, error) : REDLOCK_OK;
}
