#include "quorum/birth.h"

#include <stdlib.h>

void birth_init(struct birth *birth) {
    *birth = (struct birth){.shared.ns = LONG_AGO, .own.ns = LONG_AGO, .earliest_ns = LONG_AGO};
}

const char *birth_reason(redlock_age_source source) {
    static const char *const reasons[] = {
        [REDLOCK_AGE_UPTIME] = "just restarted",
        [REDLOCK_AGE_CONNECTION] =
            "of unknown age: it is new to this prefix, has been cleared, or denies INFO",
        [REDLOCK_AGE_PROMOTION] =
            "of unknown age: it was promoted from a replica, or has taken over from another server",
        [REDLOCK_AGE_DATA_LOSS] = "may have lost its keys, as by a flush",
        [REDLOCK_AGE_EVICTION] = "may have evicted locks that had no copies",
        [REDLOCK_AGE_CLOCK] = "has a clock that jumped against ours",
        [REDLOCK_AGE_INIT] = "is new",
    };
    return reasons[source];
}

static bool is_same_run(const struct birth *birth, const struct info *info) {
    return birth->is_known && info->hashed_run_id == birth->info.hashed_run_id;
}

/* Any other record than the one that we last saw must have been written since. */
static bool is_refuted(const struct birth *birth, const struct health *health) {
    const struct record *record = &health->record;
    return record->is_settled &&
           (record->nonce == birth->refuted_nonce ||
            (is_same_run(birth, &health->info) && record->nonce != birth->nonce &&
             record->written_ms < birth->clock.latest.node_ns / NS_PER_MS));
}

struct ruling birth_rule_on(const struct birth *birth, const struct health *health) {
    return ruling_on(
        &(struct evidence){.health = health,
                           .database = birth->database,
                           .epoch = birth->epoch,
                           .named_for_ms = birth->named_for_ms,
                           .before = birth->settled,
                           .is_refuted = is_refuted(birth, health),
                           .may_have_moved = birth->may_have_moved,
                           .has_been_vouched = health->record.nonce == birth->vouched_nonce});
}

/* Returns whether it shows a birth. */
static bool take_record(struct birth *birth, const struct health *health,
                        struct exchange exchange) {
    const struct record *record = &health->record;
    const struct ruling ruling = birth_rule_on(birth, health);
    const bool is_news = !birth->fits || record->nonce != birth->nonce;
    birth->refuted_nonce = is_refuted(birth, health) ? record->nonce : 0;
    birth->fits = ruling.fits;
    birth->nonce = record->nonce;
    birth->settled = record->is_settled ? *record : birth->settled;
    if (!ruling.fits) {
        /* Nobody counts its votes until it has a record that fits. */
        const int64_t wait_ns = later(-ruling.age_ms, 0) * NS_PER_MS;
        birth->shared = (struct dated){exchange.heard_ns + wait_ns, ruling.record.cause};
        birth->earliest_ns = exchange.asked_ns;
        return true;
    }
    const int64_t age_ms = earlier(health->clock_us / 1000 - record->born_ms, AGE_MAX_MS);
    birth->shown_ns = exchange.heard_ns - age_ms * NS_PER_MS;
    /* A slow answer must not put a node back in its guard, so we keep the earliest date. Holders
     * allow for our drift only from the birth on, so until then we do. */
    const int64_t ahead_ms = later(-age_ms, 0);
    const int64_t drift_ms = ahead_ms * 1000000 / (1000000 - exchange.drift_ppm) - ahead_ms;
    birth->shared.ns =
        earlier(is_news ? NEVER : birth->shared.ns, birth->shown_ns + drift_ms * NS_PER_MS);
    birth->shared.source = record->cause;
    if (is_news) {
        birth->earliest_ns = exchange.asked_ns - later(age_ms, 0) * NS_PER_MS;
    }
    if (birth->vouched_nonce != 0 && record->cause == REDLOCK_AGE_INIT) {
        birth->own.ns = LONG_AGO;
    }
    return is_news && record->cause != REDLOCK_AGE_INIT;
}

static void see_for_ourselves(struct birth *birth, int64_t at_ns, redlock_age_source source) {
    birth->own = at_ns > birth->own.ns ? (struct dated){at_ns, source} : birth->own;
}

/* Returns whether a new connection shows a birth that the record may not. */
static bool take_connection(struct birth *birth, const struct info *info, bool is_another,
                            struct exchange exchange, int64_t last_heard_ns) {
    const int64_t succession_ns = birth->may_have_moved ? SUCCESSION_NS : 0;
    if (!info->is_shown) {
        /* Any reconnect could be a restart, but not one from before we last heard from it. */
        see_for_ourselves(birth, exchange.heard_ns + succession_ns, REDLOCK_AGE_CONNECTION);
        birth->earliest_ns = later(birth->earliest_ns, last_heard_ns);
        return true;
    }
    if (is_another || birth->was_demoted) {
        /* It may have run elsewhere for long, which says nothing of what it remembers. */
        const bool is_promoted = birth->was_demoted || birth->may_have_moved;
        const bool is_recorded = birth->shared.source == REDLOCK_AGE_PROMOTION;
        see_for_ourselves(birth, exchange.heard_ns + (is_recorded ? 0 : succession_ns),
                          is_promoted ? REDLOCK_AGE_PROMOTION : REDLOCK_AGE_UPTIME);
        return true;
    }
    if (info->hashed_run_id == 0) {
        /* A record cannot tell this run from the one before. */
        see_for_ourselves(birth, birth->booted_ns, REDLOCK_AGE_UPTIME);
    }
    return false;
}

/* With no run_id, a server is known by when it says that it started. */
static bool meet_server(struct birth *birth, const struct info *info, int64_t now_ns) {
    const int64_t booted_ns = now_ns - later(info->uptime_s - 1, 0) * NS_PER_S;
    const bool has_rebooted = info->hashed_run_id == 0 && info->is_shown &&
                              llabs(booted_ns - birth->booted_ns) > 2 * NS_PER_S;
    birth->booted_ns = booted_ns;
    return birth->is_known && (!is_same_run(birth, info) || has_rebooted);
}

struct birth_news birth_take(struct birth *birth, const struct health *health,
                             struct exchange exchange, bool is_handshake) {
    const struct info *info = &health->info;
    const int64_t last_heard_ns = birth->is_known ? birth->clock.latest.heard_ns : LONG_AGO;
    const bool is_another = is_handshake && meet_server(birth, info, exchange.heard_ns);
    const int64_t known_ns = birth->shared.ns;
    struct birth_news news = {.is_born = take_record(birth, health, exchange)};
    if (is_handshake) {
        news.is_born |= take_connection(birth, info, is_another, exchange, last_heard_ns);
        birth->was_demoted = false;
    }

    if (is_another) {
        birth->clock = (struct node_clock){0};
    }
    const struct reading reading = {health->clock_us * NS_PER_US, exchange.asked_ns,
                                    exchange.heard_ns};
    news.clock_jump_ns = clock_take(&birth->clock, reading, exchange.drift_ppm);
    if (news.clock_jump_ns != 0) {
        /* Others may have seen no step, as when it is our machine that was paused. A step does not
         * bring a birth that is still to come any nearer. */
        const bool may_be_to_come = news.is_born && record_is_dated_ahead(&health->record);
        const int64_t latest_ns = exchange.heard_ns + (may_be_to_come ? SUCCESSION_NS : 0);
        see_for_ourselves(birth, later(known_ns, latest_ns), REDLOCK_AGE_CLOCK);
        birth->earliest_ns = LONG_AGO;
        news.is_born = true;
    }
    news.is_born &= birth->is_known;
    birth->is_known = true;
    birth->info = *info;
    birth->may_have_moved &= !birth->fits;
    return news;
}
