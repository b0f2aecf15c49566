#include "quorum/confirmation.h"

enum {
    /* A replica reports once a second, and the server counts its lag in whole seconds. */
    USUAL_LAG_S = 1,
    /* For so long after its start, a server may have replicas that it has not met yet. */
    JUST_STARTED_S = 3600,
    /* Redis forgets that it has had a replica, by default after an hour. */
    BACKLOG_KEPT_S = 300,
};

/* Nothing can replace a server that has no replicas. No vote is asked for later than a second after
 * a reading that shows that, so it stays confirmed until one shows otherwise. */
#define WITHOUT_REPLICAS (NEVER / 2)

void confirmation_init(struct confirmation *confirmation, uint32_t drift_ppm) {
    /* Our clock may run slower than the one by which its successor waits. */
    *confirmation = (struct confirmation){.lasts_ns = SUCCESSION_MS * (NS_PER_MS - drift_ppm),
                                          .read_ns = LONG_AGO,
                                          .followed_ns = LONG_AGO,
                                          .named_ns = LONG_AGO,
                                          .doubted_ns = LONG_AGO};
}

void confirmation_forget(struct confirmation *confirmation) {
    confirmation->followed_ns = LONG_AGO;
    if (!confirmation->has_referees) {
        confirmation->named_ns = LONG_AGO;
    }
}

void confirmation_take_connection(struct confirmation *confirmation, int64_t set_out_ns) {
    if (!confirmation->has_referees) {
        confirmation->named_ns = later(confirmation->named_ns, set_out_ns);
    }
}

static uint32_t most_of(uint32_t a, uint32_t b, uint32_t c) {
    return (uint32_t)later(a, later(b, c));
}

/* A server with no run_id cannot be told from another, so there is nothing to ask. */
static bool has_just_started(const struct health *health) {
    return health->info.hashed_run_id != 0 && health->info.uptime_s < JUST_STARTED_S &&
           health->record.cause != REDLOCK_AGE_INIT;
}

/* Whether a replica may have come, been promoted and gone since we last knew of none. */
static bool has_gap(const struct confirmation *confirmation, const struct info *info,
                    int64_t asked_ns) {
    const int64_t gap_ns = asked_ns - later(confirmation->read_ns, confirmation->named_ns);
    const bool has_replicated = confirmation->has_backlog || info->has_backlog;
    return gap_ns > (has_replicated ? SUCCESSION_NS : BACKLOG_KEPT_S * NS_PER_S);
}

/* A group can be made smaller, but one sentinel or two may only have forgotten the others. */
static void count_sentinels(struct confirmation *confirmation, const struct health *health,
                            bool is_followed) {
    const uint32_t count = confirmation->sentinels;
    const bool is_whole = count > 2 || (count == 2 && is_followed);
    confirmation->peers.sentinels =
        is_whole ? count : most_of(confirmation->peers.sentinels, health->peers.sentinels, count);
}

void confirmation_take_check(struct confirmation *confirmation, const struct health *health,
                             int64_t asked_ns) {
    const struct info *info = &health->info;
    struct peers_known *peers = &confirmation->peers;
    if (info->is_shown && !info->shows_replication) {
        return;
    }
    peers->replicas = most_of(peers->replicas, health->peers.replicas, info->replicas);
    const bool is_followed =
        info->replicas == peers->replicas &&
        (!info->has_backlog || (info->replicas > 0 && info->lag_s <= USUAL_LAG_S));
    count_sentinels(confirmation, health, is_followed);

    const bool has_reason =
        !is_followed || has_just_started(health) || has_gap(confirmation, info, asked_ns);
    confirmation->read_ns = asked_ns;
    confirmation->has_backlog = info->has_backlog;
    confirmation->doubted_ns = has_reason ? asked_ns : confirmation->doubted_ns;
    confirmation->is_in_doubt = !confirmation->has_referees &&
                                (has_reason || confirmation->named_ns < confirmation->doubted_ns);
    if (!confirmation->is_in_doubt) {
        const int64_t lag_ns = (info->lag_s + 1) * NS_PER_S;
        confirmation->followed_ns = info->has_backlog ? asked_ns - lag_ns : WITHOUT_REPLICAS;
    } else if (confirmation->followed_ns == WITHOUT_REPLICAS) {
        confirmation->followed_ns = LONG_AGO;
    }
}

int64_t confirmation_ns(const struct confirmation *confirmation) {
    if (!confirmation->has_referees) {
        return later(confirmation->followed_ns, confirmation->named_ns);
    }
    return confirmation_has_few_sentinels(confirmation) ? LONG_AGO : confirmation->named_ns;
}
