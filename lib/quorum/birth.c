#include "quorum/birth.h"

#include <stdlib.h>

void birth_init(struct birth *birth) {
    *birth = (struct birth){.shared.ns = LONG_AGO, .own.ns = LONG_AGO, .earliest_ns = LONG_AGO};
}

const char *birth_reason(redlock_age_source source) {
    static const char *const reasons[] = {
        [REDLOCK_AGE_UPTIME] = "just restarted",
        [REDLOCK_AGE_CONNECTION] = "of unknown age: it does not give its uptime",
        [REDLOCK_AGE_PROMOTION] =
            "of unknown age: it was promoted from a replica, or has taken over from another server",
        [REDLOCK_AGE_DATA_LOSS] = "may have lost its keys, as by a flush",
        [REDLOCK_AGE_EVICTION] = "has evicted keys, for lack of memory",
        [REDLOCK_AGE_CLOCK] = "has a clock that jumped against ours",
        [REDLOCK_AGE_INIT] = "is new",
    };
    return reasons[source];
}

/* ---- The witness */

static bool is_possible(int64_t age_ms) {
    return age_ms >= -SUCCESSION_NS / NS_PER_MS && age_ms < 2 * AGE_MAX_MS;
}

static bool is_about(const struct witness *witness, const struct info *info) {
    return witness->is_settled && history_is_unbroken(&witness->history, &info->history);
}

/* A client that is denied INFO has nothing to compare, and counts from its connection as well. */
static bool fits(const struct health *health) {
    return health->witness.nonce != 0 && is_possible(health->age_ms) &&
           (!health->info.has_uptime || is_about(&health->witness, &health->info));
}

/* Uptime is a difference of whole seconds, so it can read up to one too many. */
static int64_t least_uptime_ms(const struct info *info) {
    return later(info->uptime_s - 1, 0) * 1000;
}

static bool has_vanished(const struct birth *birth, const struct health *health) {
    return birth->was_emptied || (birth->witness.is_settled && !health->witness.is_settled &&
                                  birth->info.history.run_id == health->info.history.run_id);
}

/* What must have happened to a node whose witness does not fit. */
static redlock_age_source source_of(const struct birth *birth, const struct health *health) {
    const struct info *info = &health->info;
    const struct history *before = &health->witness.history;
    const bool is_same_run = health->witness.is_settled && before->run_id == info->history.run_id;
    const bool may_have_moved =
        birth->has_moved || (birth->can_move && !birth->is_known && health->witness.is_settled);
    if (may_have_moved && !is_same_run) {
        return REDLOCK_AGE_PROMOTION;
    }
    if (is_same_run ? history_shows_promotion(before, &info->history)
                    : info->was_replica && !has_vanished(birth, health)) {
        return REDLOCK_AGE_PROMOTION;
    }
    if (info->history.evictions != (is_same_run ? before->evictions : 0)) {
        return REDLOCK_AGE_EVICTION;
    }
    return is_same_run || !info->is_untouched || has_vanished(birth, health) ? REDLOCK_AGE_DATA_LOSS
                                                                             : REDLOCK_AGE_UPTIME;
}

/* A server that shows no loss at all is as old as release 1.1 would take it to be. */
static int64_t age_for(const struct birth *birth, redlock_age_source source,
                       const struct health *health) {
    const int64_t promoted_ms = health->info.is_untouched ? health_promoted_ms(health) : 0;
    switch (source) {
    case REDLOCK_AGE_INIT:
        return AGE_MAX_MS;
    case REDLOCK_AGE_UPTIME:
        /* It may have been loading for long, and the holders that knew it need time to come back.
         */
        return birth->is_known && birth->info.history.run_id != health->info.history.run_id
                   ? 0
                   : least_uptime_ms(&health->info);
    case REDLOCK_AGE_PROMOTION:
        return (promoted_ms != 0 ? earlier(health->info.clock_us / 1000 - promoted_ms, AGE_MAX_MS)
                                 : 0) -
               SUCCESSION_NS / NS_PER_MS;
    default:
        return 0;
    }
}

/* An operator's word for all prefixes is in the witness of those that have none. */
static bool is_new_node(const struct birth *birth, const struct health *health) {
    const struct witness *common = &health->common_witness;
    const bool has_lost_data = has_vanished(birth, health) ||
                               (fits(health) && health->witness.source == REDLOCK_AGE_DATA_LOSS);
    return birth->wants_init || (common->source == REDLOCK_AGE_INIT &&
                                 is_about(common, &health->info) && !has_lost_data);
}

bool birth_could_use_init(const struct health *health) {
    return health->has_witness && !(fits(health) && health->witness.source == REDLOCK_AGE_INIT);
}

bool birth_plan_witness(const struct birth *birth, const struct health *health,
                        struct health_request *request) {
    const struct witness *old = &health->witness;
    const struct info *info = &health->info;
    if (old->nonce == 0 || (!info->has_uptime && fits(health))) {
        return false;
    }
    if (!info->has_uptime) {
        request->witness = (struct witness){.nonce = request->nonce};
        request->replaced_nonce = old->nonce;
        return true;
    }
    const bool is_new = is_new_node(birth, health);
    if (fits(health) && (!is_new || old->source == REDLOCK_AGE_INIT)) {
        request->witness = *old;
        request->witness.replicas = !info->has_backlog               ? 0
                                    : info->replicas > old->replicas ? info->replicas
                                                                     : old->replicas;
        request->replaced_nonce = request->witness.replicas != old->replicas ? old->nonce : 0;
        return request->replaced_nonce != 0;
    }
    const redlock_age_source source = is_new ? REDLOCK_AGE_INIT : source_of(birth, health);
    const bool is_same_run = old->history.run_id == info->history.run_id;
    request->witness = (struct witness){
        .nonce = request->nonce,
        .is_settled = true,
        .source = source,
        .has_survived = source == REDLOCK_AGE_UPTIME && old->is_settled,
        .replicas = is_same_run && old->replicas > info->replicas ? old->replicas : info->replicas,
        .history = info->history};
    request->age_ms = age_for(birth, source, health);
    request->replaced_nonce = old->nonce;
    return true;
}

/* ---- Taking a health check */

static struct dated born_now(redlock_age_source source, struct exchange exchange) {
    return (struct dated){exchange.heard_ns + (source == REDLOCK_AGE_PROMOTION ? SUCCESSION_NS : 0),
                          source};
}

static void see_for_ourselves(struct birth *birth, struct dated dated) {
    birth->own = dated.ns > birth->own.ns ? dated : birth->own;
}

/* Returns the jump of the witness's age, as clock_take does. */
static int64_t read_age(struct node_clock *clock, int64_t age_ms, struct exchange exchange) {
    /* A reading of zero would mean none. */
    const struct reading reading = {age_ms * NS_PER_MS + 2 * SUCCESSION_NS, exchange.asked_ns,
                                    exchange.heard_ns};
    return clock_take(clock, reading, exchange.drift_ppm);
}

static struct birth_news take_witness(struct birth *birth, const struct health *health,
                                      struct exchange exchange) {
    struct birth_news news = {0};
    const struct witness *witness = &health->witness;
    const bool is_same =
        witness->nonce == birth->witness.nonce && birth->age_clock.latest.node_ns != 0;
    if (!fits(health)) {
        /* Nobody counts its votes until it has a witness that fits. */
        birth->was_emptied = has_vanished(birth, health);
        birth->shared = born_now(source_of(birth, health), exchange);
        birth->earliest_ns = exchange.asked_ns;
        birth->age_clock = (struct node_clock){0};
        birth->is_trusted = false;
        news.is_born = true;
        return news;
    }
    if (!is_same) {
        birth->age_clock = (struct node_clock){0};
        birth->earliest_ns = exchange.asked_ns - health->age_ms * NS_PER_MS;
        news.is_born = witness->source != REDLOCK_AGE_INIT;
    }
    if (birth->was_emptied && witness->source != REDLOCK_AGE_INIT) {
        /* Another client may have taken it for a first use. */
        see_for_ourselves(birth, birth->shared);
    }
    if (birth->wants_init && witness->source == REDLOCK_AGE_INIT) {
        birth->own.ns = LONG_AGO;
        birth->wants_init = false;
    }
    news.clock_jump_ns = read_age(&birth->age_clock, health->age_ms, exchange);
    birth->shared = (struct dated){exchange.heard_ns - health->age_ms * NS_PER_MS,
                                   witness->is_settled ? witness->source : REDLOCK_AGE_CONNECTION};
    birth->was_emptied = false;
    birth->is_trusted = true;
    return news;
}

/* Without a witness, only a client that is connected sees a loss of data. */
static bool take_uptime(struct birth *birth, const struct info *info, struct exchange exchange,
                        bool is_another) {
    const struct history *before = &birth->info.history;
    if (!birth->is_known || is_another || birth->has_witness) {
        birth->shared = (struct dated){exchange.heard_ns - least_uptime_ms(info) * NS_PER_MS,
                                       REDLOCK_AGE_UPTIME};
        birth->earliest_ns = exchange.asked_ns - (info->uptime_s + 1) * NS_PER_S;
    }
    if (!birth->is_known && birth->can_move && info->was_replica) {
        /* Nothing says when it took over. */
        see_for_ourselves(birth, born_now(REDLOCK_AGE_PROMOTION, exchange));
    }
    if (!birth->is_known ||
        (history_is_unbroken(before, &info->history) && info->flushes == birth->info.flushes)) {
        return false;
    }
    const redlock_age_source source =
        is_another ? (info->was_replica ? REDLOCK_AGE_PROMOTION : REDLOCK_AGE_UPTIME)
        : history_shows_promotion(before, &info->history) ? REDLOCK_AGE_PROMOTION
        : info->history.evictions != before->evictions    ? REDLOCK_AGE_EVICTION
                                                          : REDLOCK_AGE_DATA_LOSS;
    see_for_ourselves(birth, born_now(source, exchange));
    return true;
}

/* With no run_id, a server is known by when it says that it started. */
static bool is_another_server(const struct birth *birth, const struct info *info,
                              int64_t booted_ns) {
    return birth->is_known && (info->history.run_id != birth->info.history.run_id ||
                               (info->history.run_id == 0 && info->has_uptime &&
                                llabs(booted_ns - birth->booted_ns) > 2 * NS_PER_S));
}

struct birth_news birth_take_health(struct birth *birth, const struct health *health,
                                    struct exchange exchange, bool is_handshake) {
    const struct info *info = &health->info;
    const int64_t booted_ns = exchange.heard_ns - least_uptime_ms(info) * NS_PER_MS;
    const bool is_another = is_handshake && is_another_server(birth, info, booted_ns);
    struct birth_news news = {0};
    if (is_another) {
        birth->wall_clock = (struct node_clock){0};
    }
    if (health->has_witness) {
        news = take_witness(birth, health, exchange);
    } else if (info->has_uptime) {
        news.is_born = take_uptime(birth, info, exchange, is_another);
    }

    if (is_handshake && !info->has_uptime) {
        /* Any reconnect could be a restart, but not one from before we last heard from it. */
        see_for_ourselves(birth,
                          (struct dated){exchange.heard_ns + (birth->can_move ? SUCCESSION_NS : 0),
                                         REDLOCK_AGE_CONNECTION});
        birth->earliest_ns =
            later(birth->earliest_ns, birth->is_known ? birth->heard_ns : LONG_AGO);
        news.is_born = true;
    } else if (birth->has_moved && is_another && birth->shared.source != REDLOCK_AGE_PROMOTION) {
        /* Whoever set its witness did not know that it has taken over from another server. */
        see_for_ourselves(birth, born_now(REDLOCK_AGE_PROMOTION, exchange));
        news.is_born = true;
    } else if (is_another || birth->was_demoted) {
        /* It may have run elsewhere for long, which says nothing of what it remembers. */
        const bool is_promoted = birth->was_demoted || birth->has_moved || info->was_replica;
        see_for_ourselves(birth,
                          (struct dated){exchange.heard_ns,
                                         is_promoted ? REDLOCK_AGE_PROMOTION : REDLOCK_AGE_UPTIME});
        news.is_born = true;
    } else if (is_handshake && info->history.run_id == 0) {
        /* A witness cannot tell this run from the one before. */
        see_for_ourselves(birth, (struct dated){booted_ns, REDLOCK_AGE_UPTIME});
    }

    if (info->clock_us != 0) {
        const struct reading reading = {info->clock_us * NS_PER_US, exchange.asked_ns,
                                        exchange.heard_ns};
        const int64_t jump_ns = clock_take(&birth->wall_clock, reading, exchange.drift_ppm);
        news.clock_jump_ns = jump_ns != 0 ? jump_ns : news.clock_jump_ns;
    }
    if (news.clock_jump_ns != 0) {
        /* Others may have seen no step, as when it is our machine that was paused. */
        see_for_ourselves(birth, born_now(REDLOCK_AGE_CLOCK, exchange));
        birth->earliest_ns = LONG_AGO;
        news.is_born = true;
    }

    birth->is_known = true;
    birth->info = *info;
    birth->booted_ns = booted_ns;
    birth->heard_ns = exchange.heard_ns;
    birth->has_witness = health->has_witness;
    birth->witness = health->witness;
    birth->was_demoted = birth->has_moved = false;
    return news;
}

/* ---- Taking the check after votes */

/* It is young until the next health check. */
static void cast_doubt(struct birth *birth, redlock_age_source source, int64_t earliest_ns,
                       struct exchange exchange) {
    const struct dated dated = born_now(source, exchange);
    if (birth->has_witness) {
        birth->shared = dated.ns > birth->shared.ns ? dated : birth->shared;
    } else {
        see_for_ourselves(birth, dated);
    }
    birth->earliest_ns = earliest_ns;
    birth->is_trusted = false;
}

/* Returns whether the age is other than expected. */
static bool check_age(struct birth *birth, int64_t age_ms, struct exchange exchange) {
    if (!is_possible(age_ms)) {
        cast_doubt(birth, REDLOCK_AGE_DATA_LOSS, exchange.asked_ns, exchange);
        return true;
    }
    /* A jump is left for the health check to find again: it may be a new witness or a clock. */
    struct node_clock clock = birth->age_clock;
    const int64_t jump_ns = read_age(&clock, age_ms, exchange);
    if (jump_ns == 0 && birth->is_trusted) {
        birth->age_clock = clock;
        birth->shared.ns = exchange.heard_ns - age_ms * NS_PER_MS;
        return false;
    }
    /* A witness that has yet to be replaced says nothing of the birth that we have seen. */
    const bool is_outdated = jump_ns == 0 && birth->witness.is_settled;
    const int64_t earliest_ns = is_outdated   ? birth->earliest_ns
                                : jump_ns > 0 ? LONG_AGO
                                              : exchange.asked_ns - age_ms * NS_PER_MS;
    cast_doubt(birth, age_ms < 0 ? REDLOCK_AGE_PROMOTION : REDLOCK_AGE_DATA_LOSS, earliest_ns,
               exchange);
    return jump_ns != 0;
}

bool birth_take_check(struct birth *birth, const struct checked *checked,
                      struct exchange exchange) {
    const struct history *before = &birth->info.history;
    const bool has_lost =
        (checked->checks & CHECK_STATS) != 0 && !history_is_unbroken(before, &checked->history);
    const bool has_jumped =
        (checked->checks & CHECK_AGE) != 0 && check_age(birth, checked->age_ms, exchange);
    if (has_lost) {
        const bool is_promoted = history_shows_promotion(before, &checked->history);
        /* Where the witness is the old one, everyone else's checks have shown the loss as well. */
        const int64_t earliest_ns =
            has_jumped || !birth->has_witness ? birth->earliest_ns : exchange.asked_ns;
        cast_doubt(birth, is_promoted ? REDLOCK_AGE_PROMOTION : REDLOCK_AGE_EVICTION, earliest_ns,
                   exchange);
    }
    return has_lost || has_jumped;
}
