#include "client/link.h"

#include <stdlib.h>
#include <string.h>

#include "base/histogram.h"
#include "base/jitter.h"
#include "lock/waiting.h"

static const int64_t ping_interval_ns = NS_PER_S;
static const int64_t backoff_min_ns = 20 * NS_PER_MS;
static const int64_t backoff_max_ns = NS_PER_S;
static const int64_t denied_subscriber_backoff_ns = 10 * NS_PER_S;

/* A promotion that was noted earlier than this has been logged and mended by other clients. */
enum { PROMOTION_NEWS_MS = 2000 };

static void wake(const struct link *link) {
    host_of(link)->ops->wake(host_of(link)->context);
}

static void say(const struct link *link, redlock_log_level level, const char *what,
                const char *detail) {
    log_add(link->endpoint->shared->locks->log, level, host_now_ns(host_of(link)), "node %s %s%s",
            node_of(link)->label, what, detail);
}

static void note_fault(struct link *link, const struct fault *fault, const char *effect) {
    link->endpoint->errors++;
    if (link->role == LINK_COMMANDS) {
        memcpy(node_of(link)->details[fault->cause], fault->detail, DETAIL_SIZE);
    }
    if (link->logged != fault->cause) {
        link->logged = fault->cause;
        say(link, REDLOCK_LOG_WARNING, effect, fault->detail);
    }
}

static void become_usable(struct link *link) {
    nodes_set_state(&scheduler_of(link)->nodes, link->endpoint->node, REDLOCK_NODE_OK);
    link->logged = REDLOCK_NODE_OK;
    say(link, REDLOCK_LOG_INFO, "is usable", "");
}

void link_pass_over(struct link *link, const struct fault *fault) {
    note_fault(link, fault, "is passed over: ");
    scheduler_node_silent(scheduler_of(link), link->endpoint->node);
}

static void read_clock(const struct link *link, struct reading reading) {
    const int64_t jump_ns =
        clock_take(&node_of(link)->clock, reading, link->endpoint->shared->locks->drift_ppm);
    char amount[32];
    struct text text = TEXT_IN(amount);
    text_add(&text, "%lld ms", llabs(jump_ns / NS_PER_MS));
    if (jump_ns > 0) {
        say(link, REDLOCK_LOG_UNSAFE,
            "may have expired locks early: its clock stepped or ran fast, or ours stood still or "
            "ran slow, "
            "beyond the allowed drift by ",
            amount);
    } else if (jump_ns < 0) {
        say(link, REDLOCK_LOG_WARNING,
            "has a clock that fell behind ours, beyond the allowed drift by ", amount);
    }
}

/* A spare has had a ping since its handshake, so that reading of the clock is not fresh. */
static void take_health(const struct link *link, const struct health *health, bool is_fresh) {
    struct endpoint *endpoint = link->endpoint;
    const int64_t now_ns = host_now_ns(host_of(link));
    endpoint->round_trip_us = (uint64_t)((now_ns - link->pinged_ns) / NS_PER_US);
    histogram_add(&endpoint->round_trips, now_ns - link->pinged_ns);
    endpoint->warnings_due = true;
    if (health->clock_ms != 0 && is_fresh) {
        read_clock(link, (struct reading){health->clock_ms * NS_PER_MS, link->pinged_ns, now_ns});
    }
    if (nodes_see_promotion(&scheduler_of(link)->nodes, endpoint->node, health, now_ns) &&
        health->promoted_ms < PROMOTION_NEWS_MS) {
        say(link, REDLOCK_LOG_WARNING,
            "has been promoted from a replica: its restart guard counts from now", "");
        chores_admit(&endpoint->shared->chores, endpoint->node, false, true);
    }
}

static void on_ponged(void *context) {
    const struct link *link = context;
    if (link->role == LINK_COMMANDS) {
        take_health(link, &link->session->health, true);
    }
}

static bool admit(struct link *link, struct fault *fault) {
    struct endpoint *endpoint = link->endpoint;
    struct nodes *nodes = &scheduler_of(link)->nodes;
    const struct server_facts *facts = &link->session->handshake.facts;
    const int64_t born_ns = node_of(link)->born_ns;
    uint32_t twin = 0;
    if (!nodes_admit(nodes, endpoint->node, facts->run_id, facts->uptime_s,
                     host_now_ns(host_of(link)), &twin)) {
        return fault_set(fault, REDLOCK_NODE_DUPLICATE,
                         "entries %u (%s) and %u (%s) are the same server, which has one vote",
                         twin + 1, nodes->at[twin].label, endpoint->node + 1, node_of(link)->label);
    }
    link->session->pipeline = &node_of(link)->pipeline;
    become_usable(link);
    endpoint->facts = *facts;
    node_of(link)->durability = facts->durability;
    const bool is_reborn = endpoint->handshakes > 0 && node_of(link)->born_ns != born_ns;
    chores_admit(&endpoint->shared->chores, endpoint->node, facts->health.has_marks, is_reborn);
    endpoint->handshakes++;
    take_health(link, &facts->health, link->session->pongs == 0);
    return true;
}

static bool on_greeted(void *context, struct fault *fault) {
    struct link *link = context;
    if (link->role == LINK_COMMANDS && !admit(link, fault)) {
        return false;
    }
    link->state = LINK_UP;
    link->up_ns = host_now_ns(host_of(link));
    if (link->role == LINK_OFFERS) {
        link->logged = REDLOCK_NODE_OK;
        waiting_listening(link->endpoint->shared->locks);
        semaphores_listening(&link->endpoint->shared->semaphores);
    } else if (link->role == LINK_SPARE) {
        /* A server that wakes answers both connections at once, in any order. By the time that it
         * answers a ping as well, the other answers would be here. */
        link->pinged_ns = link->up_ns - ping_interval_ns;
    }
    return true;
}

static void on_answered(void *context, const struct command *command, const struct answer *answer,
                        const struct fault *error) {
    struct link *link = context;
    if (error != NULL) {
        note_fault(link, error, "refused a command: ");
    }
    scheduler_answer(link->endpoint->node, command, answer);
}

static void on_offered(void *context, struct span key) {
    const struct endpoint *endpoint = ((struct link *)context)->endpoint;
    waiting_offered(endpoint->shared->locks, endpoint->node, key);
    semaphores_hear(&endpoint->shared->semaphores, endpoint->node, key);
}

static const struct session_listener listener = {on_greeted, on_answered, on_offered, on_ponged};

void link_hang_up(struct link *link, redlock_cause cause) {
    host_of(link)->ops->disconnect(host_of(link)->context, link->connection, false);
    if (link->session != NULL) {
        session_close(link->session);
        link->session = NULL;
    }
    link->state = LINK_DOWN;
    if (link->role == LINK_COMMANDS) {
        scheduler_node_down(scheduler_of(link), link->endpoint->node, cause);
    }
}

static void fail(struct link *link, const struct fault *fault) {
    static const char *const effects[] = {[LINK_COMMANDS] = "is out: ",
                                          [LINK_OFFERS] = "cannot wake waiters, who will poll: ",
                                          [LINK_SPARE] = "does no better on a new connection: "};
    const int64_t now_ns = host_now_ns(host_of(link));
    const bool was_steady = link->state == LINK_UP && now_ns - link->up_ns >= backoff_max_ns;
    link->failures = was_steady ? 0 : link->failures + (link->failures < 16);
    int64_t backoff_ns = earlier(backoff_min_ns << link->failures, backoff_max_ns);
    if (link->role == LINK_OFFERS && fault->cause == REDLOCK_NODE_DENIED) {
        backoff_ns = denied_subscriber_backoff_ns;
    }
    link->retry_ns = now_ns + jitter_ns(&scheduler_of(link)->jitter, backoff_ns);

    if (link->session != NULL && link->session->handshake.facts.role[0] != '\0') {
        link->endpoint->facts = link->session->handshake.facts;
    }
    note_fault(link, fault, effects[link->role]);
    link_hang_up(link, fault->cause);
    wake(link);
}

/* Whether something that has never worked takes connections, and closes them at the greeting. */
static bool hung_up_on_hello(const struct link *link, const struct fault *fault) {
    return fault->cause == REDLOCK_NODE_UNREACHABLE && link->state == LINK_GREETING &&
           link->endpoint->handshakes == 0 &&
           (link->session->handshake.steps >> STEP_HELLO & 1) != 0;
}

void link_failed(struct link *link, const struct fault *fault) {
    static const struct fault hung_up = {
        REDLOCK_NODE_PROTOCOL,
        "it hung up on HELLO. A proxy such as twemproxy does that, and cannot be a node; so does a "
        "port that needs rediss://, or a balancer with no server behind it"};
    struct link *commands = &link->endpoint->links[LINK_COMMANDS];
    struct node *node = node_of(link);
    fault = hung_up_on_hello(link, fault) ? &hung_up : fault;
    if (link->role == LINK_SPARE && commands->state == LINK_UP && node->state != REDLOCK_NODE_OK) {
        if (fault->cause == REDLOCK_NODE_UNREACHABLE) {
            /* It keeps its connection even so: a frozen server's backlog of new ones fills up. */
            nodes_set_state(&scheduler_of(link)->nodes, link->endpoint->node, fault->cause);
            memcpy(node->details[fault->cause], fault->detail, DETAIL_SIZE);
        } else if (fault->cause != REDLOCK_NODE_SLOW && fault->cause != REDLOCK_NODE_NO_MEMORY) {
            /* A server that turns a new connection away is awake, so the old one is dead. */
            fail(commands, fault);
        }
    }
    fail(link, fault);
}

void link_promote(struct link *spare) {
    struct link *commands = &spare->endpoint->links[LINK_COMMANDS];
    struct link *offers = &spare->endpoint->links[LINK_OFFERS];
    say(commands, REDLOCK_LOG_WARNING, "answers on a new connection: the old one was dropped", "");
    /* A SET that was still retransmitted could land after its delete on the new connection. */
    host_of(commands)->ops->disconnect(host_of(commands)->context, commands->connection, true);
    link_hang_up(commands, REDLOCK_NODE_SLOW);
    /* Whatever forgot one connection will have forgotten the other. */
    link_hang_up(offers, REDLOCK_NODE_SLOW);

    const struct link dropped = *commands;
    *commands = *spare;
    *spare = dropped;
    commands->role = LINK_COMMANDS;
    spare->role = LINK_SPARE;
    commands->session->context = commands;
    struct fault fault;
    if (!admit(commands, &fault)) {
        fail(commands, &fault);
    }
}

void link_connect(struct link *link) {
    link->state = LINK_CONNECTING;
    host_of(link)->ops->connect(host_of(link)->context, link->connection, &link->endpoint->address);
}

void link_connected(struct link *link) {
    const struct links *shared = link->endpoint->shared;
    const struct address *address = &link->endpoint->address;
    const struct credentials *credentials = &address->credentials;
    /* A user with no password is still that user, and not the default one. */
    const char *password =
        credentials->password == NULL && credentials->logs_in ? "" : credentials->password;
    const struct login login = {credentials->user, password, address->database, shared->client_name,
                                shared->locks->guard_off};
    link->session =
        session_open(&listener, link, &shared->keyspace, &login, link->role == LINK_OFFERS);
    if (link->session == NULL) {
        link_failed(link, &(struct fault){REDLOCK_NODE_NO_MEMORY, "no memory for a connection"});
        return;
    }
    link->state = LINK_GREETING;
    link->heard_ns = link->pinged_ns = NEVER;
    wake(link);
}

void link_received(struct link *link, struct span bytes) {
    const uint64_t replies = link->session->replies;
    struct fault fault;
    if (!session_receive(link->session, bytes, &fault)) {
        link_failed(link, &fault);
    } else if (link->session->replies != replies) {
        const struct node *node = node_of(link);
        link->heard_ns = host_now_ns(host_of(link));
        if (link->session->pipeline != NULL && node->state != REDLOCK_NODE_OK &&
            node->pipeline.count < ATTEMPT_WINDOW) {
            become_usable(link);
        }
        wake(link);
    }
}

static void write_out(struct link *link) {
    const struct host *host = host_of(link);
    const bool listening = link->endpoint->links[LINK_OFFERS].state == LINK_UP;
    for (bool more = true; more;) {
        const struct span bytes = session_output(link->session, listening);
        const size_t sent =
            bytes.length > 0 ? host->ops->send(host->context, link->connection, bytes) : 0;
        more = link->session != NULL && sent > 0 && sent == bytes.length;
        if (link->session != NULL) {
            session_sent(link->session, sent);
        }
    }
}

int64_t link_flush(struct link *link, int64_t now_ns) {
    const bool owed_already = session_is_waiting(link->session) && link->heard_ns != NEVER;
    if (link->pinged_ns == NEVER ||
        (now_ns >= link->pinged_ns + ping_interval_ns && session_ping(link->session))) {
        link->pinged_ns = now_ns;
    }
    write_out(link);
    if (link->session != NULL && !owed_already && session_is_waiting(link->session)) {
        /* Silence counts from when the bytes have left, whatever held us up before. */
        link->heard_ns = host_now_ns(host_of(link));
    }
    const int64_t ping_ns = link->pinged_ns + ping_interval_ns;
    return ping_ns > now_ns ? ping_ns : NEVER;
}
