#include "client/link.h"

#include <string.h>

#include "base/jitter.h"
#include "lock/waiting.h"

static const int64_t ping_interval_ns = NS_PER_S;
static const int64_t backoff_min_ns = 20 * NS_PER_MS;
static const int64_t backoff_max_ns = NS_PER_S;
static const int64_t denied_subscriber_backoff_ns = 10 * NS_PER_S;

/* A silent connection is kept for a while: a server that wakes runs everything on an open one,
 * the deletes included, but only the first few commands on a closed one. */
enum { GREETING_TIMEOUTS = 2, SILENT_TIMEOUTS = 5 };

/* A closing client tries this often to mend a connection that still owes deletes. */
enum { FLUSH_FAILURES_MAX = 2 };

static const struct host *host_of(const struct link *link) {
    return &link->endpoint->links->host;
}

static struct scheduler *scheduler_of(const struct link *link) {
    return link->endpoint->links->locks->scheduler;
}

static struct node *node_of(const struct link *link) {
    return &scheduler_of(link)->nodes.at[link->endpoint->node];
}

static bool is_for_offers(const struct link *link) {
    return link == &link->endpoint->offers;
}

static bool is_passed_over(const struct link *link) {
    return !is_for_offers(link) && link->state == LINK_UP &&
           node_of(link)->state != REDLOCK_NODE_OK;
}

static void wake(const struct link *link) {
    host_of(link)->ops->wake(host_of(link)->context);
}

static void say(const struct link *link, redlock_log_level level, const char *what,
                const char *detail) {
    log_add(link->endpoint->links->locks->log, level, host_now_ns(host_of(link)), "node %s %s%s",
            node_of(link)->label, what, detail);
}

static void note_fault(struct link *link, const struct fault *fault, const char *effect) {
    link->endpoint->errors++;
    if (!is_for_offers(link)) {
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

static void on_ponged(void *context) {
    const struct link *link = context;
    if (!is_for_offers(link)) {
        const int64_t elapsed_ns = host_now_ns(host_of(link)) - link->pinged_ns;
        link->endpoint->round_trip_us = (uint64_t)(elapsed_ns / NS_PER_US);
    }
}

static bool on_greeted(void *context, struct fault *fault) {
    struct link *link = context;
    struct endpoint *endpoint = link->endpoint;
    struct nodes *nodes = &scheduler_of(link)->nodes;
    const struct server_facts *facts = &link->session->handshake.facts;
    const int64_t now_ns = host_now_ns(host_of(link));
    uint32_t twin = 0;
    if (is_for_offers(link)) {
        link->logged = REDLOCK_NODE_OK;
        waiting_listening(endpoint->links->locks);
    } else if (nodes_admit(nodes, endpoint->node, facts->uptime_s >= 0 ? facts->run_id : "",
                           facts->uptime_s, now_ns, &twin)) {
        become_usable(link);
        on_ponged(link);
        endpoint->facts = *facts;
        endpoint->warnings_due = true;
        endpoint->handshakes++;
    } else {
        return fault_set(fault, REDLOCK_NODE_DUPLICATE,
                         "entries %u (%s) and %u (%s) are the same server, which has one vote",
                         twin + 1, nodes->at[twin].label, endpoint->node + 1, node_of(link)->label);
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
    scheduler_answer(link->endpoint->node, command, answer);
}

static void on_offered(void *context, struct span key) {
    const struct endpoint *endpoint = ((struct link *)context)->endpoint;
    waiting_offered(endpoint->links->locks, endpoint->node, key);
}

static const struct session_listener listener = {on_greeted, on_answered, on_offered, on_ponged};

static void hang_up(struct link *link, redlock_cause cause) {
    host_of(link)->ops->disconnect(host_of(link)->context, link->connection);
    if (link->session != NULL) {
        session_close(link->session);
        link->session = NULL;
    }
    link->state = LINK_DOWN;
    if (!is_for_offers(link)) {
        scheduler_node_down(scheduler_of(link), link->endpoint->node, cause);
    }
}

void link_shut(struct link *link) {
    const redlock_cause cause = node_of(link)->state;
    hang_up(link, cause == REDLOCK_NODE_OK ? REDLOCK_NODE_SLOW : cause);
    link->state = LINK_SHUT;
}

void link_failed(struct link *link, const struct fault *fault) {
    const int64_t now_ns = host_now_ns(host_of(link));
    const bool was_steady = link->state == LINK_UP && now_ns - link->up_ns >= backoff_max_ns;
    link->failures = was_steady ? 0 : link->failures + (link->failures < 16);
    int64_t backoff_ns = earlier(backoff_min_ns << link->failures, backoff_max_ns);
    if (is_for_offers(link) && fault->cause == REDLOCK_NODE_DENIED) {
        backoff_ns = denied_subscriber_backoff_ns;
    }
    link->retry_ns = now_ns + jitter_ns(&scheduler_of(link)->jitter, backoff_ns);

    if (link->session != NULL && link->session->handshake.facts.role[0] != '\0') {
        link->endpoint->facts = link->session->handshake.facts;
    }
    note_fault(link, fault,
               is_for_offers(link) ? "cannot wake waiters, who will poll: " : "is out: ");
    hang_up(link, fault->cause);
    wake(link);
}

void link_connected(struct link *link) {
    const struct links *links = link->endpoint->links;
    const struct address *address = &link->endpoint->address;
    const struct login login = {address->credentials.user, address->credentials.password,
                                address->database, links->client_name};
    link->session = session_open(&listener, link, &links->keyspace,
                                 is_for_offers(link) ? NULL : &node_of(link)->pipeline, &login);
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
        link->heard_ns = host_now_ns(host_of(link));
        if (is_passed_over(link) && link->session->pipeline->count < ATTEMPT_WINDOW) {
            become_usable(link);
        }
        wake(link);
    }
}

/* When the present silence will next call for something. */
static int64_t silence_limit_ns(const struct link *link) {
    const int64_t timeout_ns = scheduler_of(link)->timeout_ns;
    if (link->session == NULL || !session_is_waiting(link->session) || link->heard_ns == NEVER) {
        return NEVER;
    }
    if (link->state == LINK_GREETING) {
        return link->heard_ns + GREETING_TIMEOUTS * timeout_ns;
    }
    const bool last_chance = is_for_offers(link) || is_passed_over(link);
    return link->heard_ns + (last_chance ? SILENT_TIMEOUTS * timeout_ns : timeout_ns / 2);
}

void link_watch(struct link *link, int64_t now_ns) {
    if (now_ns < silence_limit_ns(link)) {
        return;
    }
    struct fault fault;
    fault_set(&fault, REDLOCK_NODE_SLOW, "no answer for %lld ms",
              (long long)((now_ns - link->heard_ns) / NS_PER_MS));
    if (link->state == LINK_UP && !is_for_offers(link) && !is_passed_over(link)) {
        note_fault(link, &fault, "is passed over: ");
        scheduler_node_silent(scheduler_of(link), link->endpoint->node);
    } else {
        link_failed(link, &fault);
    }
}

bool link_is_flushing(const struct link *link) {
    const struct node *node = node_of(link);
    const bool just_broke = node->state == REDLOCK_NODE_UNREACHABLE &&
                            link->endpoint->handshakes > 0 && link->failures <= FLUSH_FAILURES_MAX;
    return !is_for_offers(link) && node->pipeline.count > 0 &&
           (node->state == REDLOCK_NODE_OK || just_broke);
}

static int64_t reconnect(struct link *link, int64_t now_ns) {
    const struct endpoint *endpoint = link->endpoint;
    const bool wanted = !is_for_offers(link) || (endpoint->links->locks->wants_offers &&
                                                 endpoint->commands.state == LINK_UP);
    if (scheduler_of(link)->closing ? !link_is_flushing(link) : !wanted) {
        return NEVER;
    }
    if (now_ns >= link->retry_ns) {
        link->state = LINK_CONNECTING;
        host_of(link)->ops->connect(host_of(link)->context, link->connection, &endpoint->address);
    }
    return link->state == LINK_DOWN ? link->retry_ns : NEVER;
}

static void write_out(struct link *link) {
    const struct host *host = host_of(link);
    const bool listening = link->endpoint->offers.state == LINK_UP;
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
        link->heard_ns = host_now_ns(host_of(link));
    }
    const int64_t ping_ns = link->pinged_ns + ping_interval_ns;
    return earlier(silence_limit_ns(link), ping_ns > now_ns ? ping_ns : NEVER);
}
