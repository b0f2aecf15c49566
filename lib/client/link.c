#include "client/client.h"

#include <string.h>

#include "base/jitter.h"
#include "base/units.h"
#include "observe/survey.h"

static const int64_t ping_interval_ns = NS_PER_S;
static const int64_t backoff_min_ns = 20 * NS_PER_MS;
static const int64_t backoff_max_ns = NS_PER_S;
static const int64_t denied_subscriber_backoff_ns = 10 * NS_PER_S;

/* A silent connection is kept for a while: a server that wakes runs everything on an open one,
 * the deletes included, but only the first few commands on a closed one. */
enum { GREETING_TIMEOUTS = 2, SILENT_TIMEOUTS = 5 };

/* A closing client tries this often to mend a connection that still owes deletes. */
enum { FLUSH_FAILURES_MAX = 2 };

static struct member *member_of(const struct link *link) {
    return &link->client->members[link->node];
}

static bool is_passed_over(const struct link *link) {
    return !link->subscriber && link->state == LINK_UP &&
           !nodeset_has(link->client->core.roster.usable, link->node);
}

static void say(const struct link *link, redlock_log_level level, const char *what,
                const char *detail) {
    log_add(&link->client->log, level, client_now_ns(link->client), "node %s %s%s",
            member_of(link)->address.label, what, detail);
}

static void note_fault(struct link *link, const struct fault *fault, const char *effect) {
    struct member *member = member_of(link);
    member->errors++;
    if (!link->subscriber) {
        memcpy(member->details[fault->cause], fault->detail, DETAIL_SIZE);
    }
    if (link->logged != fault->cause) {
        link->logged = fault->cause;
        say(link, REDLOCK_LOG_WARNING, effect, fault->detail);
    }
}

static void become_usable(struct link *link) {
    roster_set_cause(&link->client->core.roster, link->node, REDLOCK_NODE_OK);
    link->logged = REDLOCK_NODE_OK;
    say(link, REDLOCK_LOG_INFO, "is usable", "");
}

static void warn_of_setup(const struct link *link, const struct server_facts *facts) {
    static const struct {
        const char *commands[5];
        const char *effect;
    } needs[] = {
        {{"INFO"}, "denies INFO: the guard counts from each connect, and duplicates go unseen"},
        {{"CLIENT|SETNAME"}, "denies CLIENT SETNAME: the connection has no name"},
        {{"PTTL", "PEXPIRE"}, "denies PTTL or PEXPIRE: locks cannot be extended there"},
        {{"HMGET", "HSET"}, "denies HMGET or HSET: it cannot grant fenced locks"},
        {{"GET", "EXISTS", "ZADD", "ZREM", "ZRANGE"}, "denies queue commands: waiters will poll"},
        {{"PUBLISH"}, "denies PUBLISH: waiters will poll"},
    };
    const struct server_facts *before = &member_of(link)->warned;
    if (facts->evicts && strcmp(facts->eviction_policy, before->eviction_policy) != 0) {
        say(link, REDLOCK_LOG_UNSAFE, "may evict locks; it needs noeviction, not maxmemory-policy ",
            facts->eviction_policy);
    }
    for (size_t i = 0; i < COUNT_OF(needs) && strcmp(facts->denied, before->denied) != 0; i++) {
        bool denied = false;
        for (size_t j = 0; j < COUNT_OF(needs[i].commands) && needs[i].commands[j] != NULL; j++) {
            denied |= facts_deny(facts, needs[i].commands[j]);
        }
        if (denied) {
            say(link, REDLOCK_LOG_WARNING, needs[i].effect, "");
        }
    }
}

static bool on_greeted(void *context, struct fault *fault) {
    struct link *link = context;
    redlock_client *client = link->client;
    struct member *member = member_of(link);
    const struct server_facts *facts = &link->session->handshake.facts;
    const int64_t now_ns = client_now_ns(client);
    uint32_t twin = 0;
    if (link->subscriber) {
        link->logged = REDLOCK_NODE_OK;
        core_listening(&client->core);
    } else if (roster_admit(&client->core.roster, link->node,
                            facts->uptime_s >= 0 ? facts->run_id : "", facts->uptime_s, now_ns,
                            &twin)) {
        become_usable(link);
        warn_of_setup(link, facts);
        member->facts = member->warned = *facts;
        member->handshakes++;
        member->round_trip_us = (uint64_t)((now_ns - link->pinged_ns) / NS_PER_US);
    } else {
        return fault_set(fault, REDLOCK_NODE_DUPLICATE,
                         "entries %u (%s) and %u (%s) are the same server, which has one vote",
                         twin + 1, client->members[twin].address.label, link->node + 1,
                         member->address.label);
    }
    link->state = LINK_UP;
    link->up_ns = now_ns;
    return true;
}

static void on_answered(void *context, const struct command *command, const struct answer *answer,
                        const struct fault *error) {
    struct link *link = context;
    if (error != NULL) {
        note_fault(link, error, "refused a command: ");
    }
    if (operations[command->op].load > 0) {
        survey_take(command->topic, link->node, answer->reply);
    }
    core_answer(&link->client->core, link->node, command, *answer);
}

static void on_offered(void *context, struct span key) {
    const struct link *link = context;
    core_offered(&link->client->core, link->node, key);
}

static void on_ponged(void *context) {
    const struct link *link = context;
    if (!link->subscriber) {
        const int64_t elapsed_ns = client_now_ns(link->client) - link->pinged_ns;
        member_of(link)->round_trip_us = (uint64_t)(elapsed_ns / NS_PER_US);
    }
}

static const struct session_listener listener = {
    .greeted = on_greeted,
    .answered = on_answered,
    .offered = on_offered,
    .ponged = on_ponged,
};

static void hang_up(struct link *link, redlock_cause cause) {
    redlock_client *client = link->client;
    client->ops->disconnect(client->host, link);
    if (link->session != NULL) {
        session_close(link->session);
        link->session = NULL;
    }
    link->state = LINK_DOWN;
    if (!link->subscriber) {
        core_node_down(&client->core, link->node, cause);
    }
}

void link_shut(struct link *link) {
    const redlock_cause cause = link->client->core.roster.nodes[link->node].cause;
    hang_up(link, cause == REDLOCK_NODE_OK ? REDLOCK_NODE_SLOW : cause);
    link->state = LINK_SHUT;
}

void link_failed(struct link *link, const struct fault *fault) {
    redlock_client *client = link->client;
    const int64_t now_ns = client_now_ns(client);
    const bool was_steady = link->state == LINK_UP && now_ns - link->up_ns >= backoff_max_ns;
    link->failures = was_steady ? 0 : link->failures + (link->failures < 16);
    int64_t backoff_ns = earlier(backoff_min_ns << link->failures, backoff_max_ns);
    if (link->subscriber && fault->cause == REDLOCK_NODE_DENIED) {
        backoff_ns = denied_subscriber_backoff_ns;
    }
    link->retry_ns = now_ns + jitter_ns(&client->core.jitter, backoff_ns);

    if (link->session != NULL && link->session->handshake.facts.role[0] != '\0') {
        member_of(link)->facts = link->session->handshake.facts;
    }
    note_fault(link, fault, link->subscriber ? "cannot wake waiters, who will poll: " : "is out: ");
    hang_up(link, fault->cause);
    client_wake(client);
}

void link_connected(struct link *link) {
    redlock_client *client = link->client;
    const struct address *address = &member_of(link)->address;
    const struct login login = {address->credentials.user, address->credentials.password,
                                address->database, client->client_name};
    struct pipeline *pipeline = &client->core.roster.nodes[link->node].pipeline;
    link->session = session_open(&listener, link, &client->keyspace,
                                 link->subscriber ? NULL : pipeline, &login);
    if (link->session == NULL) {
        link_failed(link, &(struct fault){REDLOCK_NODE_NO_MEMORY, "no memory for a connection"});
        return;
    }
    link->state = LINK_GREETING;
    link->heard_ns = link->pinged_ns = NEVER;
    client_wake(client);
}

void link_received(struct link *link, struct span bytes) {
    const uint64_t replies = link->session->replies;
    struct fault fault;
    if (!session_receive(link->session, bytes, &fault)) {
        link_failed(link, &fault);
    } else if (link->session->replies != replies) {
        link->heard_ns = client_now_ns(link->client);
        if (is_passed_over(link) && link->session->pipeline->count < ATTEMPT_WINDOW) {
            become_usable(link);
        }
        client_wake(link->client);
    }
}

/* When the present silence will next call for something. */
static int64_t silence_limit_ns(const struct link *link) {
    const int64_t timeout_ns = link->client->core.config.timeout_ns;
    if (link->session == NULL || !session_is_waiting(link->session) || link->heard_ns == NEVER) {
        return NEVER;
    }
    if (link->state == LINK_GREETING) {
        return link->heard_ns + GREETING_TIMEOUTS * timeout_ns;
    }
    const bool last_chance = link->subscriber || is_passed_over(link);
    return link->heard_ns + (last_chance ? SILENT_TIMEOUTS * timeout_ns : timeout_ns / 2);
}

void link_watch(struct link *link, int64_t now_ns) {
    if (now_ns < silence_limit_ns(link)) {
        return;
    }
    struct fault fault;
    fault_set(&fault, REDLOCK_NODE_SLOW, "no answer for %lld ms",
              (long long)((now_ns - link->heard_ns) / NS_PER_MS));
    if (link->state == LINK_UP && !link->subscriber && !is_passed_over(link)) {
        note_fault(link, &fault, "is passed over: ");
        core_node_silent(&link->client->core, link->node);
    } else {
        link_failed(link, &fault);
    }
}

bool link_is_flushing(const struct link *link) {
    const struct node *node = &link->client->core.roster.nodes[link->node];
    const bool just_broke = node->cause == REDLOCK_NODE_UNREACHABLE &&
                            member_of(link)->handshakes > 0 && link->failures <= FLUSH_FAILURES_MAX;
    return !link->subscriber && node->pipeline.count > 0 &&
           (node->cause == REDLOCK_NODE_OK || just_broke);
}

static int64_t reconnect(struct link *link, int64_t now_ns) {
    redlock_client *client = link->client;
    const bool wanted = !link->subscriber ||
                        (client->core.wants_wake_ups && member_of(link)->commands.state == LINK_UP);
    if (client->state == CLIENT_OPEN ? !wanted : !link_is_flushing(link)) {
        return NEVER;
    }
    if (now_ns >= link->retry_ns) {
        link->state = LINK_CONNECTING;
        client->ops->connect(client->host, link);
    }
    return link->state == LINK_DOWN ? link->retry_ns : NEVER;
}

static void write_out(struct link *link) {
    redlock_client *client = link->client;
    const bool listening = member_of(link)->offers.state == LINK_UP;
    for (;;) {
        const struct span bytes = session_output(link->session, listening);
        if (bytes.length == 0) {
            return;
        }
        const size_t sent = client->ops->send(client->host, link, bytes);
        if (link->session == NULL) {
            return;
        }
        session_sent(link->session, sent);
        if (sent < bytes.length) {
            return;
        }
    }
}

int64_t link_flush(struct link *link, int64_t now_ns) {
    const int64_t retry_ns = link->state == LINK_DOWN ? reconnect(link, now_ns) : NEVER;
    if (link->session == NULL) {
        return retry_ns;
    }
    const bool owed_already = session_is_waiting(link->session) && link->heard_ns != NEVER;
    if (link->pinged_ns == NEVER ||
        (now_ns >= link->pinged_ns + ping_interval_ns && session_ping(link->session))) {
        link->pinged_ns = now_ns;
    }
    write_out(link);
    if (link->session == NULL) {
        return link->retry_ns;
    }
    if (!owed_already && session_is_waiting(link->session)) {
        /* Silence counts from when the bytes have left, whatever held us up before. */
        link->heard_ns = client_now_ns(link->client);
    }
    const int64_t ping_ns = link->pinged_ns + ping_interval_ns;
    return earlier(silence_limit_ns(link), ping_ns > now_ns ? ping_ns : NEVER);
}
