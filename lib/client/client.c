/* A client's life, and its turn. */
#include "client/client.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/options.h"
#include "base/units.h"
#include "observe/survey.h"

enum {
    /* Callbacks that lead to callbacks must not keep the loop from turning. */
    NOTICES_PER_TURN = 4096,
    FLUSH_TIMEOUTS = 5,
};

static void free_client(redlock_client *client) {
    FOR_EACH_NODE (node, client->core.roster.all) {
        address_destroy(&client->members[node].address);
    }
    core_destroy(&client->core);
    free(client);
}

redlock_status client_create(const redlock_client_options *options, const struct host_ops *ops,
                             void *host, const struct client_random *random,
                             redlock_client **created, redlock_error *error) {
    struct address_list list;
    const redlock_status status =
        address_list_parse(&list, options->nodes, options->user, options->password, error);
    if (status != REDLOCK_OK) {
        return status;
    }
    redlock_client *client = calloc(1, sizeof *client + list.count * sizeof(struct member));
    if (client == NULL) {
        address_list_destroy(&list);
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for a client");
    }
    client->ops = ops;
    client->host = host;
    client->max_locks = options->max_locks;
    client->on_quorum = options->on_quorum;
    client->data = options->data;
    (void)snprintf(client->client_name, sizeof client->client_name, "%s", options->client_name);
    core_init(&client->core, &(struct core_config){.node_count = list.count,
                                                   .drift_ppm = options->drift_ppm,
                                                   .timeout_ns = ms_to_ns(options->timeout_ms),
                                                   .guard_ms = options->restart_guard_ms,
                                                   .guard_off = options->restart_guard_off,
                                                   .seed = random->seed});
    keyspace_init(&client->keyspace, span_of(options->prefix), random->id);
    list_init(&client->surveys);
    log_init(&client->log, options->on_log, options->data);
    for (uint32_t node = 0; node < list.count; node++) {
        struct member *member = &client->members[node];
        member->address = list.addresses[node];
        member->facts.uptime_s = -1;
        member->commands = (struct link){.client = client, .node = node};
        member->offers = (struct link){.client = client, .node = node, .subscriber = true};
    }
    *created = client;
    return REDLOCK_OK;
}

redlock_status client_check_open(redlock_client *client) {
    return client->state == CLIENT_OPEN
               ? REDLOCK_OK
               : refuse(&client->error, REDLOCK_CLOSED, "the client has been closed");
}

redlock_status redlock_client_close(redlock_client *client, redlock_close_cb on_closed,
                                    void *data) {
    const redlock_status status = client_check_open(client);
    if (status == REDLOCK_OK) {
        client->state = CLIENT_FLUSHING;
        client->flush_end_ns =
            client_now_ns(client) + FLUSH_TIMEOUTS * client->core.config.timeout_ns;
        client->on_closed = on_closed;
        client->closed_data = data;
        core_close(&client->core);
        client_wake(client);
    }
    return status;
}

void client_finish(redlock_client *client) {
    if (client->on_closed != NULL) {
        client->on_closed(client->closed_data);
    }
    client->state = CLIENT_ORPHANED;
    client_collect(client);
}

void client_collect(redlock_client *client) {
    if (client->state == CLIENT_ORPHANED && client->core.timers.count == 0) {
        free_client(client);
    }
}

const char *redlock_client_error(const redlock_client *client) {
    return client->error.message;
}

redlock_status redlock_client_set_credentials(redlock_client *client, const char *user,
                                              const char *password) {
    const nodeset all = client->core.roster.all;
    redlock_status status = client_check_open(client);
    if (status == REDLOCK_OK) {
        status = options_check_credentials(user, password, &client->error);
    }
    /* All nodes change or none does. */
    struct credentials fresh[REDLOCK_NODES_MAX] = {0};
    FOR_EACH_NODE (node, status == REDLOCK_OK ? all : 0) {
        const char *kept_user = client->members[node].address.credentials.user;
        if (!credentials_copy(&fresh[node], user != NULL ? user : kept_user, password)) {
            status = refuse(&client->error, REDLOCK_NO_MEMORY, "no memory for the credentials");
        }
    }
    FOR_EACH_NODE (node, all) {
        struct member *member = &client->members[node];
        if (status == REDLOCK_OK) {
            credentials_destroy(&member->address.credentials);
            member->address.credentials = fresh[node];
            member->commands.retry_ns = member->offers.retry_ns = 0;
            client_wake(client);
        } else {
            credentials_destroy(&fresh[node]);
        }
    }
    return status;
}

static void report_quorum(redlock_client *client) {
    const struct roster *roster = &client->core.roster;
    const bool has_quorum = roster_is_quorum(roster, roster->usable);
    if (client->state != CLIENT_OPEN || has_quorum == client->has_quorum) {
        return;
    }
    client->has_quorum = has_quorum;
    log_add(&client->log, has_quorum ? REDLOCK_LOG_INFO : REDLOCK_LOG_ERROR, client_now_ns(client),
            "%s: %u of %u nodes are usable",
            has_quorum ? "a quorum is there" : "the quorum is lost", nodeset_count(roster->usable),
            roster->count);
    if (client->on_quorum != NULL) {
        client->on_quorum(has_quorum, client->data);
    }
}

static void deliver_notices(redlock_client *client) {
    struct notice notice;
    for (uint32_t count = 0; count < NOTICES_PER_TURN &&
                             core_next_notice(&client->core, client_now_ns(client), &notice);
         count++) {
        if (notice.on_event != NULL) {
            if (notice.event == REDLOCK_LOST && client->state == CLIENT_OPEN &&
                log_is_open(&client->log, client_now_ns(client))) {
                log_add(&client->log, REDLOCK_LOG_WARNING, client_now_ns(client), "%s",
                        redlock_describe(notice.lock));
            }
            notice.on_event(notice.lock, notice.event, notice.data);
        } else if (notice.on_done != NULL) {
            notice.on_done(notice.lock, notice.status, notice.data);
        }
        if (notice.last) {
            core_forget(notice.lock);
        }
    }
}

static bool has_work(const redlock_client *client) {
    return core_has_work(&client->core) || surveys_have_work(client) || log_has_lines(&client->log);
}

static void go_on_closing(redlock_client *client) {
    const struct roster *roster = &client->core.roster;
    bool flushing = false;
    FOR_EACH_NODE (node, roster->all) {
        flushing |= link_is_flushing(&client->members[node].commands);
    }
    if (client->state == CLIENT_DISCONNECTED) {
        client->state = CLIENT_CLOSED;
    } else if (!flushing || client_now_ns(client) >= client->flush_end_ns) {
        client->state = CLIENT_DISCONNECTED;
        FOR_EACH_NODE (node, roster->all) {
            link_shut(&client->members[node].commands);
            link_shut(&client->members[node].offers);
        }
    }
}

bool client_turn(redlock_client *client) {
    struct core *core = &client->core;
    int64_t now_ns = client_now_ns(client);
    if (now_ns >= client->due_ns) {
        /* After a stall, timers come before answers that arrived long ago. */
        client->ops->receive(client->host);
        FOR_EACH_NODE (node, core->roster.all) {
            link_watch(&client->members[node].commands, now_ns);
            link_watch(&client->members[node].offers, now_ns);
        }
        now_ns = client_now_ns(client);
    }
    core_decide(core, now_ns);

    report_quorum(client);
    deliver_notices(client);
    surveys_run(client);
    log_deliver(&client->log);

    now_ns = client_now_ns(client);
    core_dispatch(core, now_ns, client->ops->wall_us(client->host));
    const nodeset expected = roster_expected(&core->roster);
    client->due_ns = client->state == CLIENT_FLUSHING ? client->flush_end_ns : NEVER;
    FOR_EACH_NODE (node, core->roster.all) {
        struct member *member = &client->members[node];
        client->due_ns = earlier(client->due_ns, link_flush(&member->commands, now_ns));
        client->due_ns = earlier(client->due_ns, link_flush(&member->offers, now_ns));
    }
    client->due_ns = earlier(client->due_ns, core_deadline_ns(core));

    if (has_work(client) || expected != roster_expected(&core->roster)) {
        return true;
    }
    if (client->state != CLIENT_OPEN) {
        go_on_closing(client);
    }
    return client->state == CLIENT_DISCONNECTED;
}
