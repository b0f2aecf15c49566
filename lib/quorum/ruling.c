#include "quorum/ruling.h"

#include "base/units.h"

/* Whatever a client cannot read fits. Redis clears the former id after a while. */
static bool differs(uint64_t recorded, uint64_t shown) {
    return shown != 0 && shown != recorded;
}

static bool has_succeeded_another(const struct record *record, const struct evidence *evidence) {
    return differs(record->former_id, evidence->health->info.former_id) ||
           differs(record->epoch, evidence->epoch);
}

static bool may_evict(const struct info *info) {
    return info->may_evict || !info->is_shown;
}

/* Copies outlive an eviction, and the locks of release 1.2 have none. */
static bool may_have_lost_locks(const struct record *record, const struct health *health) {
    const bool has_evicted = health->info.is_shown && health->info.evictions != record->evictions;
    return record->keeps_copies ? has_evicted && health->shows_witness
                                : has_evicted || may_evict(&health->info);
}

static bool is_ahead_of_clock(const struct record *record, const struct health *health) {
    return record->born_ms > health->clock_us / 1000 + SUCCESSION_MS;
}

static bool fits(const struct record *record, const struct evidence *evidence) {
    const struct health *health = evidence->health;
    return record->is_settled && record->database == evidence->database &&
           !differs(record->run_id, health->info.hashed_run_id) &&
           !has_succeeded_another(record, evidence) && !may_have_lost_locks(record, health) &&
           !is_ahead_of_clock(record, health);
}

/* An operator's word for all prefixes covers the ledger that its search has found, and the first
 * ledger that a prefix has had since. The common ledger lists the nonce of either. */
static bool is_new_by_common_word(const struct evidence *evidence, bool record_fits) {
    const struct health *health = evidence->health;
    const bool is_first =
        !health->record.is_settled && !evidence->before.is_settled && !health->shows_witness;
    const bool has_stood = record_fits && health->record.written_ms <= health->common.written_ms;
    return health->common.cause == REDLOCK_AGE_INIT && fits(&health->common, evidence) &&
           health->record.nonce == health->first_nonce && (is_first || has_stood);
}

static bool has_granted_nothing(const struct evidence *evidence) {
    const struct info *info = &evidence->health->info;
    return !evidence->health->record.is_settled && !evidence->before.is_settled &&
           !evidence->may_have_moved && info->shows_commands && !info->has_been_used &&
           info->former_id == 0;
}

/* Its record has come from the primary of an earlier epoch, so no vote of this run has counted. */
static bool is_untouched_since_failover(const struct evidence *evidence) {
    const struct health *health = evidence->health;
    const struct record *record = &health->record;
    return record->epoch != 0 && record->epoch < evidence->epoch &&
           differs(record->run_id, health->info.hashed_run_id) && !evidence->before.is_settled &&
           !health->shows_witness;
}

/* It is a difference of whole seconds, so it can read up to one too many. */
static int64_t uptime_ms(const struct info *info) {
    return earlier(later(info->uptime_s - 1, 0) * 1000, AGE_MAX_MS);
}

/* What must have happened to a node since it had the record `old`. */
static redlock_age_source cause_since(const struct record *old, const struct evidence *evidence) {
    const struct health *health = evidence->health;
    if (evidence->may_have_moved || has_succeeded_another(old, evidence)) {
        return REDLOCK_AGE_PROMOTION;
    }
    if (!old->is_settled) {
        return health->info.has_been_flushed ? REDLOCK_AGE_DATA_LOSS : REDLOCK_AGE_CONNECTION;
    }
    if (differs(old->run_id, health->info.hashed_run_id)) {
        /* A replica that is promoted, and then restarts, shows no other sign of that. */
        return health->peers.replicas > 0 ? REDLOCK_AGE_PROMOTION : REDLOCK_AGE_UPTIME;
    }
    if (may_have_lost_locks(old, health)) {
        return REDLOCK_AGE_EVICTION;
    }
    return is_ahead_of_clock(old, health) ? REDLOCK_AGE_CLOCK : REDLOCK_AGE_DATA_LOSS;
}

/* It keeps what this client cannot read. */
static struct record successor_of(const struct record *old, const struct evidence *evidence) {
    const struct info *info = &evidence->health->info;
    const bool has_evicted =
        old->is_settled && old->run_id == info->hashed_run_id && old->evictions != info->evictions;
    return (struct record){.is_settled = true,
                           .cause = cause_since(old, evidence),
                           .keeps_copies = old->keeps_copies || may_evict(info) || has_evicted,
                           .database = evidence->database,
                           .run_id = info->hashed_run_id != 0 ? info->hashed_run_id : old->run_id,
                           .former_id = info->is_shown ? info->former_id : old->former_id,
                           .evictions = info->is_shown ? info->evictions : old->evictions,
                           .epoch = evidence->epoch != 0 ? evidence->epoch : old->epoch};
}

struct ruling ruling_on(const struct evidence *evidence) {
    const struct health *health = evidence->health;
    const struct record *found = &health->record;
    const struct record *old = found->is_settled ? found : &evidence->before;
    struct ruling ruling = {.fits = !evidence->is_refuted && fits(found, evidence)};
    const bool is_new =
        (ruling.fits && evidence->has_been_vouched) || is_new_by_common_word(evidence, ruling.fits);
    if (ruling.fits && (!is_new || found->cause == REDLOCK_AGE_INIT)) {
        return ruling;
    }
    /* A missing record first gets a nonce, so that INFO is read after that. */
    ruling.replaces = found->nonce != 0;
    ruling.record = successor_of(old, evidence);
    if (is_new) {
        ruling.record.cause = REDLOCK_AGE_INIT;
        ruling.age_ms = AGE_MAX_MS;
    } else if (has_granted_nothing(evidence)) {
        ruling.record.cause = REDLOCK_AGE_UPTIME;
        ruling.age_ms = uptime_ms(&health->info);
    } else if (is_untouched_since_failover(evidence)) {
        ruling.age_ms = earlier(evidence->named_for_ms, uptime_ms(&health->info)) - SUCCESSION_MS;
    } else if (ruling.record.cause == REDLOCK_AGE_PROMOTION ||
               (is_ahead_of_clock(old, health) && record_is_dated_ahead(old))) {
        ruling.age_ms = -SUCCESSION_MS;
    } else if (!is_ahead_of_clock(old, health)) {
        /* A birth that is still to come stays. */
        ruling.age_ms = earlier(health->clock_us / 1000 - old->born_ms, 0);
    }
    return ruling;
}
