#include "client/link.h"

#include "base/jitter.h"
#include "client/pings.h"
#include "lock/wait/waiting.h"

static const int64_t backoff_min_ns = 20 * NS_PER_MS;
static const int64_t backoff_max_ns = NS_PER_S;

static void wake(const struct link *link) {
    host_of(link)->ops->wake(host_of(link)->context);
}

static void note_fault(struct link *link, const struct fault *fault, const char *effect) {
    link->endpoint->errors++;
    if (link->purpose == FOR_COMMANDS) {
        memcpy(node_of(link)->details[fault->cause], fault->detail, DETAIL_SIZE);
    }
    if (link->logged != fault->cause) {
        link->logged = fault->cause;
        link_log(link, REDLOCK_LOG_WARNING, "%s: %s", effect, fault->detail);
    }
}

static void become_usable(struct link *link) {
    nodes_set_state(&scheduler_of(link)->nodes, link->endpoint->node, REDLOCK_NODE_OK);
    link->logged = REDLOCK_NODE_OK;
    link_log(link, REDLOCK_LOG_INFO, "is usable");
}

void link_pass_over(struct link *link, const struct fault *fault) {
    note_fault(link, fault, "is passed over");
    scheduler_node_silent(scheduler_of(link), link->endpoint->node);
}

/* ---- What a session tells */

/* This link's connection has reached the server that has the node's vote. */
static void confirm_address(const struct link *link) {
    link->endpoint->reached_ns = link->connected_ns;
    link->endpoint->must_ask_address = false;
    confirmation_take_connection(&node_of(link)->confirmation, link->connected_ns);
}

static bool admit(struct link *link, struct fault *fault) {
    struct endpoint *endpoint = link->endpoint;
    struct nodes *nodes = &scheduler_of(link)->nodes;
    const struct server_facts *facts = &link->session->handshake.facts;
    uint32_t twin = 0;
    if (!nodes_admit(nodes, endpoint->node, facts->health.info.run_id, &twin)) {
        return fault_set(fault, REDLOCK_NODE_DUPLICATE,
                         "entries %u (%s) and %u (%s) are the same server, which has one vote",
                         twin + 1, nodes->at[twin].label, endpoint->node + 1, node_of(link)->label);
    }
    link->session->pipeline = &node_of(link)->pipeline;
    become_usable(link);
    endpoint->handshakes++;
    /* Whatever ended one connection may have ended the other unnoticed. The node would then take
     * our waiters for dead. */
    if (endpoint->links[FOR_OFFERS].state != LINK_DOWN) {
        link_hang_up(&endpoint->links[FOR_OFFERS], REDLOCK_NODE_SLOW);
    }
    waiting_rejoin_all(endpoint->shared->locks);
    confirm_address(link);
    pings_take_handshake(link);
    return true;
}

bool link_has_reached_node(const struct link *link) {
    return link->state == LINK_UP && link->session->handshake.facts.health.info.hashed_run_id ==
                                         node_of(link)->birth.info.hashed_run_id;
}

static void greet_spare(struct link *spare) {
    if (link_has_reached_node(spare)) {
        confirm_address(spare);
        /* That tells the other clients, and lets the votes count that have been held back. */
        spare->endpoint->links[FOR_COMMANDS].pings.is_wanted = true;
    }
    /* A server that wakes answers both connections at once, in any order. By the time that it
     * answers a ping as well, the other answers would be here. */
    spare->pings.is_wanted = true;
}

static bool may_stay(const struct link *link, struct fault *fault) {
    return !pings_need_new_connection(link) ||
           fault_set(fault, REDLOCK_NODE_UNREACHABLE,
                     "it has been promoted from a replica, and its address may lead elsewhere");
}

static bool on_greeted(void *context, struct fault *fault) {
    struct link *link = context;
    if (pings_prolong_greeting(link)) {
        return true;
    }
    if (link->purpose == FOR_SPARE && node_of(link)->state == REDLOCK_NODE_OK &&
        link_has_old_lookup(link)) {
        return fault_set(fault, REDLOCK_NODE_SLOW, "its name has not lately been looked up");
    }
    if (link->purpose == FOR_COMMANDS && !(may_stay(link, fault) && admit(link, fault))) {
        return false;
    }
    link->state = LINK_UP;
    link->up_ns = host_now_ns(host_of(link));
    if (link->purpose == FOR_OFFERS) {
        link->logged = REDLOCK_NODE_OK;
        waiting_rejoin_all(link->endpoint->shared->locks);
    } else if (link->purpose == FOR_SPARE) {
        greet_spare(link);
    }
    return true;
}

static bool on_ponged(void *context, struct fault *fault) {
    struct link *link = context;
    if (link->state == LINK_GREETING) {
        return on_greeted(link, fault);
    }
    if (link->purpose != FOR_COMMANDS) {
        return true;
    }
    pings_take_pong(link);
    return may_stay(link, fault);
}

static void on_checked(void *context) {
    pings_take_check(context);
}

static const char *why_unconfirmed(const struct confirmation *confirmation) {
    if (!confirmation->has_referees) {
        return "its replicas do not show that it is still the primary, and no new connection has "
               "shown that its address still leads to it";
    }
    return confirmation_has_few_sentinels(confirmation)
               ? "the sentinels that name it know too few others; list all the sentinels. If the "
                 "group now has fewer than three, stop the clients and run HDEL on the field peers "
                 "of the key PREFIXredlock:fences"
               : "no majority of its referees has lately named it the primary";
}

static enum judgement judge_votes(void *context, struct fault *fault) {
    struct link *link = context;
    struct endpoint *endpoint = link->endpoint;
    const struct confirmation *confirmation = &node_of(link)->confirmation;
    if (confirmation_is_fresh(confirmation, node_heard_ns(node_of(link)))) {
        return VOTES_COUNT;
    }
    endpoint->must_ask_address |= confirmation->is_in_doubt;
    const bool awaits_ping = link->session->ping_steps != 0;
    const bool awaits_spare = confirmation->is_in_doubt && endpoint->links[FOR_SPARE].failures == 0;
    if (awaits_ping || awaits_spare) {
        return VOTES_WAIT;
    }
    fault_set(fault, REDLOCK_NODE_UNREACHABLE, "%s", why_unconfirmed(confirmation));
    note_fault(link, fault, "has no vote");
    return VOTES_FAIL;
}

static void on_answered(void *context, const struct command *command, const struct answer *answer,
                        const struct fault *error) {
    struct link *link = context;
    if (error != NULL) {
        note_fault(link, error, "refused a command");
    }
    scheduler_answer(link->endpoint->node, command, answer);
}

static bool may_resend(void *context, const struct command *command) {
    return scheduler_may_resend(((struct link *)context)->endpoint->node, command);
}

static void on_offered(void *context, struct span key) {
    const struct endpoint *endpoint = ((struct link *)context)->endpoint;
    waiting_hear(endpoint->shared->locks, endpoint->node, key);
}

static const struct session_listener listener = {on_greeted, on_answered, may_resend, on_offered,
                                                 on_ponged,  on_checked,  judge_votes};

/* ---- Failures */

void link_hang_up(struct link *link, redlock_cause cause) {
    host_of(link)->ops->disconnect(host_of(link)->context, connection_of(link), false);
    if (link->session != NULL) {
        link->endpoint->shared->encoded.pipeline = NULL;
        session_close(link->session, cause);
        link->session = NULL;
    }
    if (link->purpose == FOR_OFFERS && link->state == LINK_UP) {
        waiting_rejoin_all(link->endpoint->shared->locks);
    }
    link->state = LINK_DOWN;
    if (link->purpose == FOR_COMMANDS) {
        /* A replica that is promoted, and then restarts, looks like this server after a restart. */
        node_of(link)->birth.may_have_moved |= node_of(link)->confirmation.peers.replicas > 0;
        scheduler_node_down(scheduler_of(link), link->endpoint->node, cause);
    }
}

static int64_t backoff_ns(const struct link *link, redlock_cause cause) {
    if (link->purpose == FOR_OFFERS && cause == REDLOCK_NODE_DENIED) {
        return 10 * backoff_max_ns;
    }
    /* A server that is full is busy enough without turning the same clients away each second. And
     * greetings that come to nothing while lookups fail would keep any server busy. But a holder
     * has to be back within the least guard. */
    const bool is_in_vain = cause == REDLOCK_NODE_MAX_CLIENTS ||
                            (link->state == LINK_GREETING && link_has_old_lookup(link) &&
                             cause == REDLOCK_NODE_UNREACHABLE);
    const bool can_wait = link->endpoint->shared->locks->held_count == 0;
    const int64_t most_ns = is_in_vain && can_wait ? 4 * backoff_max_ns : backoff_max_ns;
    return earlier(backoff_min_ns << link->failures, most_ns);
}

void link_fail(struct link *link, const struct fault *fault) {
    static const char *const effects[] = {[FOR_COMMANDS] = "is out",
                                          [FOR_OFFERS] = "cannot wake waiters, who will poll",
                                          [FOR_SPARE] = "does no better on a new connection"};
    const int64_t now_ns = host_now_ns(host_of(link));
    const bool was_steady = link->state == LINK_UP && now_ns - link->up_ns >= backoff_max_ns;
    link->failures = was_steady ? 0 : link->failures + (link->failures < 16);
    link->silences = fault->cause == REDLOCK_NODE_SLOW && !was_steady ? link->silences + 1 : 0;
    link->retry_ns =
        now_ns + jitter_ns(&scheduler_of(link)->jitter, backoff_ns(link, fault->cause));

    if (link->session != NULL && link->session->handshake.facts.role[0] != '\0') {
        link->endpoint->facts = link->session->handshake.facts;
    }
    note_fault(link, fault, effects[link->purpose]);
    link_hang_up(link, fault->cause);
    wake(link);
}

/* Whether something that has never worked takes connections, and closes them at the greeting. */
static bool hung_up_on_hello(const struct link *link, const struct fault *fault) {
    return fault->cause == REDLOCK_NODE_UNREACHABLE && link->state == LINK_GREETING &&
           link->endpoint->handshakes == 0 &&
           (link->session->handshake.steps >> STEP_HELLO & 1) != 0;
}

/* Returns the fault with what the link knows of its cause. */
static struct fault explain(const struct link *link, struct fault fault) {
    const struct endpoint *endpoint = link->endpoint;
    if (hung_up_on_hello(link, &fault)) {
        fault_set(&fault, REDLOCK_NODE_PROTOCOL,
                  "it hung up on HELLO. A proxy such as twemproxy does that, and cannot be a node; "
                  "so does a port that needs rediss://, or a balancer with no server behind it");
    }
    if (endpoint->primary == NULL) {
        return fault;
    }
    if (link->state == LINK_CONNECTING) {
        return primary_explain(endpoint->primary, &fault, endpoint->handshakes > 0);
    }
    if (fault.cause == REDLOCK_NODE_REPLICA || fault.cause == REDLOCK_NODE_CLUSTER) {
        /* That is a failover or a move, and no mistake: the referees will name the next server. */
        fault.cause = REDLOCK_NODE_UNREACHABLE;
    }
    return fault;
}

/* What a spare's failure says of the connection for commands. */
static void judge_by_spare(struct link *commands, const struct fault *fault) {
    struct node *node = node_of(commands);
    const redlock_cause cause = fault->cause;
    if (commands->state != LINK_UP) {
        return;
    }
    if (node->state == REDLOCK_NODE_OK) {
        /* Votes that have been held back for the spare need not wait any longer. */
        commands->pings.is_wanted = commands->session->votes.count > 0;
    } else if (cause == REDLOCK_NODE_UNREACHABLE) {
        /* It keeps its connection even so: a frozen server's backlog of new ones fills up. */
        nodes_set_state(&scheduler_of(commands)->nodes, commands->endpoint->node, cause);
        memcpy(node->details[cause], fault->detail, DETAIL_SIZE);
    } else if (cause != REDLOCK_NODE_SLOW && cause != REDLOCK_NODE_NO_MEMORY &&
               cause != REDLOCK_NODE_MAX_CLIENTS) {
        /* A server that turns a new connection away is awake, so the old one is dead. */
        link_fail(commands, fault);
    }
}

void link_failed(struct link *link, const struct fault *fault) {
    const struct fault explained = explain(link, *fault);
    node_of(link)->birth.was_demoted |=
        link->endpoint->primary != NULL && fault->cause == REDLOCK_NODE_REPLICA;
    if (link->purpose == FOR_SPARE) {
        judge_by_spare(&link->endpoint->links[FOR_COMMANDS], &explained);
    }
    link_fail(link, &explained);
}

void link_replace(struct link *commands) {
    link_log(commands, REDLOCK_LOG_WARNING, "%s",
             node_of(commands)->state == REDLOCK_NODE_OK
                 ? "is now another server: its address has moved"
                 : "answers on a new connection: the old one was dropped");
    /* The old server may still grant, also if the new one shows no sign of a promotion. */
    node_of(commands)->birth.may_have_moved |= node_of(commands)->state == REDLOCK_NODE_OK;
    /* A SET that was still retransmitted could land after its delete on the new connection. */
    host_of(commands)->ops->disconnect(host_of(commands)->context, connection_of(commands), true);
    link_hang_up(commands, REDLOCK_NODE_SLOW);
    commands->retry_ns = 0;
}

/* ---- The connection */

void link_connect(struct link *link) {
    link->state = LINK_CONNECTING;
    link->connected_ns = host_now_ns(host_of(link));
    host_of(link)->ops->connect(host_of(link)->context, connection_of(link),
                                &link->endpoint->address);
}

void link_connected(struct link *link, int64_t lookup_age_ns) {
    link->connected_ns = earlier(link->connected_ns, host_now_ns(host_of(link)) - lookup_age_ns);
    const struct login login = {link->purpose, &link->endpoint->address,
                                link->endpoint->shared->client_name, pings_begin(link)};
    link->session = session_open(&listener, link, &link->endpoint->keyspace, &login);
    if (link->session == NULL) {
        link_fail(link, &(struct fault){REDLOCK_NODE_NO_MEMORY, "no memory for a connection"});
        return;
    }
    link->state = LINK_GREETING;
    link->heard_ns = NEVER;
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

/* Returns how many bytes have left. The link may have failed. */
static size_t send_unsent(struct link *link) {
    const struct host *host = host_of(link);
    const struct span bytes = output_unsent(&link->session->output);
    const size_t sent =
        bytes.length > 0 ? host->ops->send(host->context, connection_of(link), bytes) : 0;
    if (link->session != NULL) {
        output_sent(&link->session->output, sent);
    }
    return sent;
}

void link_send_rest(struct link *link) {
    if (link->session != NULL && send_unsent(link) > 0) {
        link->heard_ns = host_now_ns(host_of(link));
    }
}

static void write_out(struct link *link, int64_t now_ns) {
    const struct node_role role = {
        .is_heard = link->endpoint->links[FOR_OFFERS].state == LINK_UP,
        .is_usher = scheduler_of(link)->nodes.usher == link->endpoint->node,
        .reads_replication = confirmation_needs_reading(&node_of(link)->confirmation, now_ns)};
    for (bool more = true; more;) {
        session_write(link->session, role, &link->endpoint->shared->encoded);
        more = send_unsent(link) > 0 && link->session != NULL &&
               output_unsent(&link->session->output).length == 0;
    }
}

int64_t link_flush(struct link *link, int64_t now_ns) {
    link_send_rest(link);
    if (link->session == NULL) {
        return NEVER;
    }
    const bool owed_already = session_is_waiting(link->session) && link->heard_ns != NEVER;
    const bool is_full = output_unsent(&link->session->output).length > 0;
    pings_send(link, now_ns);
    if (!is_full) {
        write_out(link, now_ns);
    }
    if (link->session != NULL && !owed_already && session_is_waiting(link->session)) {
        /* Silence counts from when the bytes have left, whatever held us up before. */
        link->heard_ns = host_now_ns(host_of(link));
    }
    const int64_t ping_ns = link->session != NULL ? pings_due_ns(link) : NEVER;
    return ping_ns > now_ns ? ping_ns : NEVER;
}
