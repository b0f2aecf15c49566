#include "client/pings.h"

#include <stdlib.h>

#include "base/histogram.h"
#include "base/jitter.h"

static const int64_t ping_interval_ns = NS_PER_S;
static const int64_t health_interval_ns = 40 * NS_PER_S; /* less a jitter */

/* Between health checks that remove dead copies. */
static const int64_t sweep_interval_ns = 20 * NS_PER_MS;

/* A first use takes up to four, and a race for the record one more. A node that keeps losing its
 * ledger would take any number. */
enum { EARLY_PINGS_MAX = 6 };

static const struct health *health_of(const struct link *link) {
    return &link->session->handshake.facts.health;
}

/* ---- The record */

/* An operator's word for all prefixes is in the ledger of clients that have none. With a hash tag,
 * that may be on another server. It matters only to a ledger that is young. */
static bool wants_common_record(const struct link *link) {
    const struct keyspace *keyspace = &link->endpoint->keyspace;
    const struct health *health = health_of(link);
    const int64_t age_ms = health->clock_us / 1000 - health->record.born_ms;
    return keyspace->prefix.length > 0 && strchr(keyspace->start, '{') == NULL &&
           !link->session->handshake.denies_common &&
           (!health->record.is_settled || age_ms < YOUNG_NS / NS_PER_MS);
}

/* A record with a later epoch than ours may be right, until the sentinels have been asked again. */
static bool may_lack_epoch(const struct link *link) {
    const struct node *node = node_of(link);
    return node->birth.epoch != 0 && node->birth.epoch < health_of(link)->record.epoch &&
           node->confirmation.named_ns <= link->pings.examined_ns;
}

/* Whether the latest health check has shown all that it takes to rule on its record. */
static bool has_all_evidence(const struct link *link) {
    const struct handshake *handshake = &link->session->handshake;
    const uint32_t nonce = health_of(link)->record.nonce;
    return !handshake->must_ask_again && nonce == link->pings.examined_nonce &&
           (!wants_common_record(link) || handshake->common_nonce == nonce);
}

static bool has_record_to_settle(const struct link *link) {
    const struct ruling ruling = birth_rule_on(&node_of(link)->birth, health_of(link));
    return !has_all_evidence(link) || !ruling.fits || ruling.replaces;
}

static void examine_record(struct link *link) {
    const uint32_t nonce = health_of(link)->record.nonce;
    if (nonce != link->pings.examined_nonce) {
        link->pings.examined_nonce = nonce;
        link->pings.examined_ns = host_now_ns(host_of(link));
    }
}

bool pings_need_new_connection(const struct link *link) {
    const struct ruling ruling = birth_rule_on(&node_of(link)->birth, health_of(link));
    return (link->state == LINK_UP || link_has_old_lookup(link)) &&
           !node_of(link)->confirmation.has_referees && !ruling.fits &&
           ruling.record.cause == REDLOCK_AGE_PROMOTION;
}

static void plan_record(const struct link *link, struct health_request *request) {
    const struct health *health = health_of(link);
    const struct ruling ruling = birth_rule_on(&node_of(link)->birth, health);
    if (ruling.replaces && has_all_evidence(link) && !may_lack_epoch(link) &&
        !pings_need_new_connection(link)) {
        request->replaced_nonce = health->record.nonce;
        request->record = ruling.record;
        request->age_ms = ruling.age_ms;
        /* Only a living client of release 1.2 brings it back. */
        request->drops_witness = ruling.record.cause == REDLOCK_AGE_EVICTION;
    }
    if (wants_common_record(link)) {
        request->common_nonce =
            request->replaced_nonce != 0 ? request->nonce : health->record.nonce;
    }
}

/* ---- Asking */

static bool knows_other_peers(const struct link *link) {
    const struct peers_known *ours = &node_of(link)->confirmation.peers;
    const struct peers_known *noted = &health_of(link)->peers;
    return link->session->pipeline != NULL &&
           (ours->replicas != noted->replicas || ours->sentinels != noted->sentinels);
}

static struct health_request next_health_request(struct link *link) {
    const struct links *shared = link->endpoint->shared;
    struct node *node = node_of(link);
    struct health_request request = {.nonce =
                                         1 + jitter_below(&scheduler_of(link)->jitter, UINT32_MAX),
                                     .reads_commands = node->wants_command_counts,
                                     .offers_to_copy = shared->repair.is_offered};
    noting_fill_in(&shared->noting, shared->locks, &request);
    if (link->session != NULL) {
        plan_record(link, &request);
        request.notes_peers = knows_other_peers(link);
        request.peers = node->confirmation.peers;
    }
    link->pings.has_note = request.list_size != 0;
    node->wants_health_check = false;
    return request;
}

static struct ping_request next_ping_request(const struct link *link) {
    const struct endpoint *endpoint = link->endpoint;
    const struct node *node = node_of(link);
    const struct confirmation *confirmation = &node->confirmation;
    const bool is_idle = endpoint->shared->is_idle;
    /* The node's clock showed at least this much when our latest connection set out. */
    const struct reading *clock = &node->birth.clock.latest;
    const int64_t reached_ns = clock->node_ns + (endpoint->reached_ns - clock->heard_ns);
    return (struct ping_request){.reads_replication = confirmation->has_backlog &&
                                                      !(is_idle && confirmation->has_referees),
                                 .reads_common = wants_common_record(link),
                                 .shares_address = confirmation->is_in_doubt && !is_idle,
                                 .address_digest = fnv_hash(span_of(node->label)),
                                 .run_id = node->birth.info.hashed_run_id,
                                 .answered_ms = reached_ns / NS_PER_MS};
}

/* A ping shows when the record or the notes change. These are the things that it does not show. */
static bool needs_health_check(const struct link *link, int64_t now_ns) {
    const struct node *node = node_of(link);
    const struct health *health = health_of(link);
    return node->wants_health_check || link->session->has_lost_scripts ||
           link->state == LINK_GREETING || now_ns >= link->pings.health_due_ns ||
           health->has_dead_copies || health->shows_witness || node->lacks_marks ||
           node->wants_command_counts || knows_other_peers(link);
}

static void send_on_commands(struct link *link, int64_t now_ns) {
    struct pings *pings = &link->pings;
    const struct ping_request ping = next_ping_request(link);
    pings->was_idle = link->endpoint->shared->is_idle;
    pings->has_health_check = needs_health_check(link, now_ns);
    if (pings->has_health_check) {
        const struct health_request health = next_health_request(link);
        const bool shares_address = ping.shares_address && link->state == LINK_UP;
        session_ping(link->session, shares_address ? &ping : NULL, &health);
    } else {
        session_ping(link->session, &ping, NULL);
    }
}

static bool is_wanted_early(const struct link *link) {
    const struct session *session = link->session;
    if (link->pings.is_wanted || session->handshake.must_ask_again || session->has_lost_scripts) {
        return true;
    }
    const struct node *node = node_of(link);
    const bool has_woken = link->pings.was_idle && !link->endpoint->shared->is_idle;
    const bool lacks_word_on_address = has_woken && node->confirmation.is_in_doubt;
    return link->purpose == FOR_COMMANDS && (node->wants_health_check || lacks_word_on_address);
}

int64_t pings_due_ns(const struct link *link) {
    const bool sweeps = link->purpose == FOR_COMMANDS && health_of(link)->has_dead_copies;
    return link->pings.sent_ns + (sweeps ? sweep_interval_ns : ping_interval_ns);
}

void pings_send(struct link *link, int64_t now_ns) {
    struct pings *pings = &link->pings;
    if (pings->sent_ns == NEVER) {
        pings->sent_ns = now_ns;
    }
    if (link->session->open_checks == 0) {
        pings->checks_asked_ns = now_ns;
    }
    const bool is_time = now_ns >= pings_due_ns(link);
    const bool holds_votes_back = link->session->has_lost_scripts && link->session->votes.count > 0;
    const bool is_early =
        holds_votes_back || (pings->early < EARLY_PINGS_MAX && is_wanted_early(link));
    if (!(is_time || is_early) || !session_can_ping(link->session)) {
        return;
    }
    if (link->purpose == FOR_COMMANDS) {
        send_on_commands(link, now_ns);
    } else {
        session_ping(link->session, NULL, NULL);
    }
    pings->sent_ns = now_ns;
    pings->early = is_time && link->state == LINK_UP ? 0 : pings->early + 1;
    pings->is_wanted = false;
}

struct health_request pings_begin(struct link *link) {
    link->pings = (struct pings){.sent_ns = NEVER, .has_health_check = true};
    return link->purpose == FOR_COMMANDS ? next_health_request(link) : (struct health_request){0};
}

/* Until its record is settled a node's age is not known, and on a first use it may well be old. */
bool pings_prolong_greeting(struct link *link) {
    if (link->purpose != FOR_COMMANDS) {
        return false;
    }
    examine_record(link);
    link->pings.is_wanted = link->session->handshake.must_ask_again ||
                            (link->pings.early < EARLY_PINGS_MAX - 1 && has_record_to_settle(link));
    return link->pings.is_wanted;
}

/* ---- Answers */

static void log_birth(const struct link *link, struct birth_news news) {
    const struct birth *birth = &node_of(link)->birth;
    const redlock_age_source source = birth_latest(birth).source;
    const long long jump_ms = llabs(news.clock_jump_ns / NS_PER_MS);
    if (news.clock_jump_ns > 0) {
        link_log(link, REDLOCK_LOG_UNSAFE,
                 "may have expired locks early: its clock stepped or ran fast, or ours stood still "
                 "or ran slow, beyond the allowed drift by %lld ms",
                 jump_ms);
    } else if (news.clock_jump_ns < 0) {
        link_log(link, REDLOCK_LOG_WARNING,
                 "has a clock that fell behind ours, beyond the allowed drift by %lld ms", jump_ms);
    } else if (news.is_born && source != REDLOCK_AGE_UPTIME && source != REDLOCK_AGE_CONNECTION &&
               birth->fits) {
        link_log(link, REDLOCK_LOG_WARNING, "%s: its restart guard counts from now",
                 source == REDLOCK_AGE_PROMOTION ? "has been promoted from a replica, or has moved"
                                                 : birth_reason(source));
    }
}

static struct exchange exchange_since(const struct link *link, int64_t asked_ns) {
    return (struct exchange){asked_ns, host_now_ns(host_of(link)),
                             link->endpoint->shared->locks->drift_ppm};
}

static struct exchange end_exchange(struct link *link) {
    struct endpoint *endpoint = link->endpoint;
    const struct exchange exchange = exchange_since(link, link->pings.sent_ns);
    endpoint->round_trip_us = (uint64_t)((exchange.heard_ns - exchange.asked_ns) / NS_PER_US);
    histogram_add(&endpoint->round_trips, exchange.heard_ns - exchange.asked_ns);
    endpoint->facts = link->session->handshake.facts;
    link->pings.checks_asked_ns = later(link->pings.checks_asked_ns, exchange.asked_ns);
    return exchange;
}

static void take_health(struct link *link, bool is_handshake) {
    struct endpoint *endpoint = link->endpoint;
    struct scheduler *scheduler = scheduler_of(link);
    const struct exchange exchange = end_exchange(link);
    examine_record(link);
    endpoint->warnings_due = true;
    noting_take_health(&endpoint->shared->noting, endpoint->node, link->pings.has_note);
    log_birth(link, nodes_take_health(&scheduler->nodes, endpoint->node, health_of(link), exchange,
                                      is_handshake));
    node_of(link)->wants_health_check |= has_record_to_settle(link);
    link->pings.health_due_ns =
        exchange.heard_ns + jitter_ns(&scheduler->jitter, health_interval_ns);
}

/* Another client's new connection may have shown that the address still leads here. */
static void take_word_on_address(struct link *link) {
    const struct health *health = health_of(link);
    struct confirmation *confirmation = &node_of(link)->confirmation;
    if (health->address_age_ms != NEVER) {
        const int64_t named_ns = link->pings.sent_ns - (health->address_age_ms + 1) * NS_PER_MS;
        confirmation->named_ns = later(confirmation->named_ns, named_ns);
        /* After a failover no answer comes, and every client has to find the new server. */
        link->endpoint->must_ask_address |=
            !confirmation_is_fresh(confirmation, link->pings.sent_ns);
    }
    link->endpoint->must_ask_address |= health->must_ask_address;
}

void pings_take_handshake(struct link *link) {
    take_health(link, true);
    /* A program that takes one lock may be gone before the next ping. */
    node_of(link)->wants_health_check |= knows_other_peers(link);
}

void pings_take_pong(struct link *link) {
    if (link->session->handshake.must_ask_again) {
        return;
    }
    if (link->pings.has_health_check) {
        take_health(link, false);
    } else {
        log_birth(link, nodes_take_ping(&scheduler_of(link)->nodes, link->endpoint->node,
                                        health_of(link), end_exchange(link)));
    }
    take_word_on_address(link);
}

void pings_take_check(struct link *link) {
    log_birth(link,
              nodes_take_check(&scheduler_of(link)->nodes, link->endpoint->node, health_of(link),
                               exchange_since(link, link->pings.checks_asked_ns)));
}
