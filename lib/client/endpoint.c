#include "client/endpoint.h"

#include "base/jitter.h"

/* How long each kind of silence is borne, in halves of the client's timeout. */
enum {
    PASS_OVER_HALVES = 1,
    FLUSH_HALVES = 2,
    GREETING_HALVES = 4,
    OFFERS_HALVES = 4,
};

/* A node that is slow gets twice as long for each new greeting, so often. */
enum { PATIENCE_DOUBLINGS = 2 };

/* A closing client tries this often to mend a connection that still owes deletes. */
enum { FLUSH_FAILURES_MAX = 2 };

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `link`. */
#define FOR_EACH_LINK(link, endpoint)                                                              \
    for (struct link *link = (endpoint)->links; link < (endpoint)->links + CONNECTIONS_PER_NODE;   \
         link++)
/* NOLINTEND(bugprone-macro-parentheses) */

void endpoint_init(struct endpoint *endpoint, struct links *shared, uint32_t node,
                   const struct address *address) {
    *endpoint = (struct endpoint){.shared = shared,
                                  .node = node,
                                  .address = *address,
                                  .hash_slot = REDLOCK_NO_SLOT,
                                  .doubted_ns = NEVER};
    char tag[TAG_LENGTH + 1] = "";
    if (address->setup == SETUP_CLUSTER) {
        endpoint->hash_slot = cluster_hash_slot(shared->keyspace.prefix, node);
        cluster_tag(endpoint->hash_slot, tag);
        struct text label = TEXT_IN(endpoint->address.label);
        text_add(&label, "hash slot %u", endpoint->hash_slot);
    }
    keyspace_copy(&endpoint->keyspace, &shared->keyspace, tag);
    for (enum purpose purpose = FOR_COMMANDS; purpose <= FOR_SPARE; purpose++) {
        endpoint->links[purpose] = (struct link){.endpoint = endpoint, .purpose = purpose};
    }
    confirmation_init(&node_of(endpoint->links)->confirmation, shared->locks->drift_ppm);
    node_of(endpoint->links)->label = endpoint->address.label;
    node_of(endpoint->links)->birth.database = address->database;
}

/* Nothing is sent to a server that the referees have not lately named. */
static bool is_doubted(const struct endpoint *endpoint) {
    return endpoint->doubted_ns != NEVER;
}

static int64_t silent_until_ns(const struct link *link, int64_t halves) {
    const bool is_owed =
        link->session != NULL && session_is_waiting(link->session) && link->heard_ns != NEVER;
    return is_owed ? link->heard_ns + halves * scheduler_of(link)->timeout_ns / 2 : NEVER;
}

static bool is_usable(const struct endpoint *endpoint) {
    return node_of(endpoint->links)->state == REDLOCK_NODE_OK;
}

/* A node that is passed over and catching up is not silent. */
static bool is_silent(const struct endpoint *endpoint, int64_t now_ns) {
    const struct link *commands = &endpoint->links[FOR_COMMANDS];
    return commands->state == LINK_UP && !is_usable(endpoint) &&
           now_ns >= silent_until_ns(commands, PASS_OVER_HALVES);
}

/* When the link's present silence will call for something. */
static int64_t silence_limit_ns(const struct link *link, int64_t now_ns) {
    const struct endpoint *endpoint = link->endpoint;
    if (link->state == LINK_GREETING || link->purpose == FOR_SPARE) {
        const bool has_proved_itself = link->state == LINK_UP && link->session->pongs > 0;
        const int64_t halves = GREETING_HALVES << earlier(link->silences, PATIENCE_DOUBLINGS);
        return has_proved_itself ? now_ns : silent_until_ns(link, halves);
    }
    if (link->purpose == FOR_OFFERS) {
        return is_usable(endpoint) ? silent_until_ns(link, OFFERS_HALVES) : NEVER;
    }
    return is_silent(endpoint, now_ns) ? NEVER : silent_until_ns(link, PASS_OVER_HALVES);
}

/* When a silence calls for a spare. A node that stalls is silent to all its clients at once, so
 * each waits for a random part of the time that its locks can spare. */
static int64_t spare_due_ns(const struct endpoint *endpoint, int64_t now_ns) {
    const struct link *commands = &endpoint->links[FOR_COMMANDS];
    if (!is_silent(endpoint, now_ns)) {
        return NEVER;
    }
    const int64_t most_ms =
        scheduler_of(commands)->closing ? 0 : endpoint->shared->shortest_ttl_ms / 8;
    return silent_until_ns(commands, PASS_OVER_HALVES) + most_ms * endpoint->spare_delay_ppm;
}

static bool wants_spare(const struct endpoint *endpoint, int64_t now_ns) {
    /* One that has found the same server has answered the question, and must not replace a
     * connection that works. */
    const bool asks_address = endpoint->must_ask_address && is_usable(endpoint) &&
                              !link_has_reached_node(&endpoint->links[FOR_SPARE]);
    return asks_address || now_ns >= spare_due_ns(endpoint, now_ns);
}

static bool is_wanted(const struct link *link, int64_t now_ns) {
    const struct endpoint *endpoint = link->endpoint;
    if (is_doubted(endpoint)) {
        return false;
    }
    if (scheduler_of(link)->closing &&
        (link->purpose == FOR_OFFERS || !endpoint_is_flushing(endpoint, now_ns))) {
        return false;
    }
    return link->purpose == FOR_COMMANDS ||
           (link->purpose == FOR_SPARE ? wants_spare(endpoint, now_ns)
                                       : endpoint->shared->locks->wants_offers &&
                                             endpoint->links[FOR_COMMANDS].state == LINK_UP);
}

static void drop_unwanted_spare(struct endpoint *endpoint, int64_t now_ns) {
    struct link *spare = &endpoint->links[FOR_SPARE];
    if (spare->state != LINK_SHUT && !wants_spare(endpoint, now_ns)) {
        if (spare->state != LINK_DOWN) {
            link_hang_up(spare, REDLOCK_NODE_OK);
        }
        spare->logged = REDLOCK_NODE_OK;
        spare->retry_ns = spare->failures = spare->silences = 0;
    }
}

void endpoint_watch(struct endpoint *endpoint, int64_t now_ns) {
    drop_unwanted_spare(endpoint, now_ns);
    FOR_EACH_LINK (link, endpoint) {
        if (!is_doubted(endpoint)) {
            link_send_rest(link);
        }
        if (now_ns < silence_limit_ns(link, now_ns)) {
            continue;
        }
        struct fault fault;
        fault_set(&fault, REDLOCK_NODE_SLOW, "no answer for %lld ms",
                  (long long)((now_ns - link->heard_ns) / NS_PER_MS));
        if (link->purpose == FOR_SPARE && link->session->pongs > 0) {
            link_hang_up(link, REDLOCK_NODE_OK);
            link_replace(&endpoint->links[FOR_COMMANDS]);
        } else if (link->purpose != FOR_COMMANDS || link->state != LINK_UP) {
            link_failed(link, &fault);
        } else {
            endpoint->spare_delay_ppm = jitter_below(&scheduler_of(link)->jitter, 1000000);
            link_pass_over(link, &fault);
        }
    }
}

int64_t endpoint_flush(struct endpoint *endpoint, int64_t now_ns) {
    const int64_t spare_ns = spare_due_ns(endpoint, now_ns);
    int64_t due_ns = spare_ns > now_ns ? spare_ns : NEVER;
    drop_unwanted_spare(endpoint, now_ns);
    FOR_EACH_LINK (link, endpoint) {
        if (link->state == LINK_DOWN && !is_wanted(link, now_ns)) {
            continue;
        }
        if (link->state == LINK_DOWN && now_ns >= link->retry_ns) {
            link_connect(link);
        }
        if (link->session != NULL && !is_doubted(endpoint)) {
            due_ns = earlier(due_ns, link_flush(link, now_ns));
            due_ns = earlier(due_ns, silence_limit_ns(link, now_ns));
        }
        if (link->state == LINK_DOWN && is_wanted(link, now_ns)) {
            due_ns = earlier(due_ns, link->retry_ns);
        }
    }
    if (scheduler_of(endpoint->links)->closing) {
        const struct link *commands = &endpoint->links[FOR_COMMANDS];
        const int64_t end_ns = nodeset_has(scheduler_of(commands)->nodes.connecting, endpoint->node)
                                   ? node_of(commands)->awaited_until_ns
                                   : silent_until_ns(commands, FLUSH_HALVES);
        due_ns = earlier(due_ns, end_ns > now_ns ? end_ns : NEVER);
    }
    return due_ns;
}

bool endpoint_is_flushing(const struct endpoint *endpoint, int64_t now_ns) {
    const struct link *commands = &endpoint->links[FOR_COMMANDS];
    const struct nodes *nodes = &scheduler_of(commands)->nodes;
    const struct node *node = node_of(commands);
    const bool is_replaced = node->state == REDLOCK_NODE_SLOW && commands->silences == 0;
    const bool just_broke = commands->state != LINK_UP &&
                            (node->state == REDLOCK_NODE_UNREACHABLE || is_replaced) &&
                            endpoint->handshakes > 0 && commands->failures <= FLUSH_FAILURES_MAX;
    /* A minority that is silent is not waited for: a frozen node must cost nothing. */
    const bool may_be_dropped = is_silent(endpoint, now_ns) && !is_quorum(nodes, nodes->usable) &&
                                now_ns < silent_until_ns(commands, FLUSH_HALVES);
    /* An adopted key was there before we reached the node, so hanging up would leave it. */
    const bool has_adopted_key =
        nodeset_has(nodes->connecting, endpoint->node) && now_ns < node->awaited_until_ns;
    return node->pipeline.count > 0 &&
           (is_usable(endpoint) || just_broke || may_be_dropped || has_adopted_key);
}

void endpoint_end_backoff(struct endpoint *endpoint) {
    endpoint->links[FOR_COMMANDS].retry_ns = endpoint->links[FOR_OFFERS].retry_ns = 0;
}

void endpoint_shut(struct endpoint *endpoint) {
    const redlock_cause cause = node_of(endpoint->links)->state;
    FOR_EACH_LINK (link, endpoint) {
        link_hang_up(link, cause == REDLOCK_NODE_OK ? REDLOCK_NODE_SLOW : cause);
        link->state = LINK_SHUT;
    }
}
