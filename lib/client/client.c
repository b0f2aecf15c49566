/* A client's life, and its turn. */
#include "client/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/warnings.h"

enum {
    /* Callbacks that lead to callbacks must not keep the loop from turning. */
    NOTICES_PER_TURN = 4096,
    FLUSH_TIMEOUTS = 5,
};

redlock_client *client_create(const redlock_client_options *options,
                              const struct address_list *addresses, const struct host *host) {
    redlock_client *client = calloc(1, sizeof *client + addresses->count * sizeof(struct endpoint));
    if (client == NULL) {
        return NULL;
    }
    struct scheduler *scheduler = &client->scheduler;
    struct links *links = &client->links;
    scheduler_init(scheduler, addresses->count, ms_to_ns(options->timeout_ms), host->random.seed);
    *links = (struct links){.host = *host, .locks = &client->locks};
    keyspace_init(&links->keyspace, span_of(options->prefix), host->random.id);
    (void)snprintf(links->client_name, sizeof links->client_name, "%s", options->client_name);
    client->locks = (struct locks){.scheduler = scheduler,
                                   .log = &client->log,
                                   .drift_ppm = options->drift_ppm,
                                   .guard_ms = options->restart_guard_ms,
                                   .guard_off = options->restart_guard_off};
    client->observers = (struct observers){scheduler, links->keyspace.prefix, 0};
    client->max_locks = options->max_locks;
    client->on_quorum = options->on_quorum;
    client->log.on_log = options->on_log;
    client->log.data = options->data;
    FOR_EACH_NODE (node, scheduler->nodes.all) {
        struct endpoint *endpoint = &client->endpoints[node];
        const uint32_t first = node * CONNECTIONS_PER_NODE;
        *endpoint = (struct endpoint){.links = links,
                                      .node = node,
                                      .address = addresses->addresses[node],
                                      .commands = {.endpoint = endpoint, .connection = first},
                                      .offers = {.endpoint = endpoint, .connection = first + 1},
                                      .facts.uptime_s = -1};
        scheduler->nodes.at[node].label = endpoint->address.label;
    }
    return client;
}

void client_close(redlock_client *client, redlock_close_cb on_closed, void *data) {
    client->state = CLIENT_FLUSHING;
    client->flush_end_ns = client_now_ns(client) + FLUSH_TIMEOUTS * client->scheduler.timeout_ns;
    client->on_closed = on_closed;
    client->closed_data = data;
    scheduler_close(&client->scheduler);
    client_wake(client);
}

void client_finish(redlock_client *client) {
    if (client->on_closed != NULL) {
        client->on_closed(client->closed_data);
    }
    client->state = CLIENT_ORPHANED;
    client_collect(client);
}

void client_collect(redlock_client *client) {
    if (client->state == CLIENT_ORPHANED && list_alone(&client->scheduler.tasks)) {
        FOR_EACH_NODE (node, client->scheduler.nodes.all) {
            credentials_destroy(&client->endpoints[node].address.credentials);
        }
        scheduler_destroy(&client->scheduler);
        free(client);
    }
}

static struct link *link_at(redlock_client *client, uint32_t connection) {
    struct endpoint *endpoint = &client->endpoints[connection / CONNECTIONS_PER_NODE];
    return connection == endpoint->commands.connection ? &endpoint->commands : &endpoint->offers;
}

void client_connected(redlock_client *client, uint32_t connection) {
    link_connected(link_at(client, connection));
}

void client_received(redlock_client *client, uint32_t connection, struct span bytes) {
    link_received(link_at(client, connection), bytes);
}

void client_failed(redlock_client *client, uint32_t connection, const struct fault *fault) {
    link_failed(link_at(client, connection), fault);
}

static void report_quorum(redlock_client *client) {
    const struct nodes *nodes = &client->scheduler.nodes;
    const bool has_quorum = is_quorum(nodes, nodes->usable);
    if (client->state != CLIENT_OPEN || has_quorum == client->has_quorum) {
        return;
    }
    client->has_quorum = has_quorum;
    log_add(&client->log, has_quorum ? REDLOCK_LOG_INFO : REDLOCK_LOG_ERROR, client_now_ns(client),
            "%s: %u of %u nodes are usable",
            has_quorum ? "a quorum is there" : "the quorum is lost", nodeset_count(nodes->usable),
            nodes->count);
    if (client->on_quorum != NULL) {
        client->on_quorum(has_quorum, client->log.data);
    }
}

static void report_setup(redlock_client *client) {
    FOR_EACH_NODE (node, client->scheduler.nodes.all) {
        struct endpoint *endpoint = &client->endpoints[node];
        if (endpoint->warnings_due) {
            endpoint->warnings_due = false;
            warn_of_setup(&client->log, endpoint->address.label, &endpoint->facts,
                          &endpoint->warned);
            endpoint->warned = endpoint->facts;
        }
    }
    if (client->uncovered_ttl_ms != 0 && !client->warned_of_guard) {
        client->warned_of_guard = true;
        log_at_once(&client->log, REDLOCK_LOG_UNSAFE,
                    "a TTL of %" PRIu64 " ms exceeds the restart guard of %" PRIu64
                    " ms: a node's restart could let in a second holder",
                    client->uncovered_ttl_ms, client->locks.guard_ms);
    }
}

static void go_on_closing(redlock_client *client) {
    const nodeset all = client->scheduler.nodes.all;
    bool flushing = false;
    FOR_EACH_NODE (node, all) {
        flushing |= link_is_flushing(&client->endpoints[node].commands);
    }
    if (client->state == CLIENT_DISCONNECTED) {
        client->state = CLIENT_CLOSED;
    } else if (!flushing || client_now_ns(client) >= client->flush_end_ns) {
        client->state = CLIENT_DISCONNECTED;
        FOR_EACH_NODE (node, all) {
            link_shut(&client->endpoints[node].commands);
            link_shut(&client->endpoints[node].offers);
        }
    }
}

struct next_turn client_turn(redlock_client *client) {
    struct scheduler *scheduler = &client->scheduler;
    const struct host *host = &client->links.host;
    const struct nodes *nodes = &scheduler->nodes;
    int64_t now_ns = client_now_ns(client);
    if (now_ns >= client->due_ns) {
        /* After a stall, a timer can fire ahead of answers that arrived long ago. */
        host->ops->receive(host->context);
        FOR_EACH_NODE (node, nodes->all) {
            link_watch(&client->endpoints[node].commands, now_ns);
            link_watch(&client->endpoints[node].offers, now_ns);
        }
        now_ns = client_now_ns(client);
    }
    scheduler_decide(scheduler, now_ns);

    report_quorum(client);
    for (uint32_t count = 0;
         count < NOTICES_PER_TURN && scheduler_tell(scheduler, client_now_ns(client)); count++) {
    }
    report_setup(client);
    log_deliver(&client->log);

    now_ns = client_now_ns(client);
    scheduler_start(scheduler, now_ns, host->ops->wall_us(host->context));
    const nodeset expected = nodes_expected(nodes);
    client->due_ns = client->state == CLIENT_FLUSHING ? client->flush_end_ns : NEVER;
    FOR_EACH_NODE (node, nodes->all) {
        struct endpoint *endpoint = &client->endpoints[node];
        client->due_ns = earlier(client->due_ns, link_flush(&endpoint->commands, now_ns));
        client->due_ns = earlier(client->due_ns, link_flush(&endpoint->offers, now_ns));
    }
    client->due_ns = earlier(client->due_ns, timers_next_ns(&scheduler->timers));

    const bool has_work =
        scheduler_has_work(scheduler) || client->log.count > 0 || expected != nodes_expected(nodes);
    if (!has_work && client->state != CLIENT_OPEN) {
        go_on_closing(client);
    }
    return (struct next_turn){has_work || client->state == CLIENT_DISCONNECTED, client->due_ns,
                              client->state == CLIENT_CLOSED};
}
