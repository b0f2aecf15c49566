#include "client/alarms.h"

#include <inttypes.h>

static uint64_t guard_ms(const struct alarms *alarms, const struct locks *locks) {
    return locks->guard_ms != 0          ? locks->guard_ms
           : alarms->longest_ttl_ms != 0 ? alarms->longest_ttl_ms
                                         : DEFAULT_TTL_MS;
}

int64_t alarms_ready_ns(const struct alarms *alarms, const struct locks *locks) {
    const struct nodes *nodes = &locks->scheduler->nodes;
    if (locks->guard_off) {
        return is_quorum(nodes, nodes->usable) ? 0 : NEVER;
    }
    return nodes_guard_end_ns(nodes, nodes->usable, ms_to_ns(guard_ms(alarms, locks)));
}

static void warn_of_short_guard(struct alarms *alarms, const struct locks *locks) {
    if (locks->guard_ms != 0 && alarms->longest_ttl_ms > locks->guard_ms &&
        !alarms->warned_of_guard) {
        alarms->warned_of_guard = true;
        log_at_once(locks->log, REDLOCK_LOG_UNSAFE,
                    "a TTL of %" PRIu64 " ms exceeds the restart guard of %" PRIu64
                    " ms: a node's restart could let in a second holder",
                    alarms->longest_ttl_ms, locks->guard_ms);
    }
}

static void log_change(const struct alarms *before, const struct alarms *alarms,
                       const struct locks *locks, int64_t now_ns) {
    const struct nodes *nodes = &locks->scheduler->nodes;
    const bool had_quorum = before->state >= QUORUM_GUARDED;
    const bool has_quorum = alarms->state >= QUORUM_GUARDED;
    if (!had_quorum || !has_quorum) {
        log_add(locks->log, has_quorum ? REDLOCK_LOG_INFO : REDLOCK_LOG_ERROR, now_ns,
                "%s: %u of %u nodes are usable",
                has_quorum   ? "a quorum is there"
                : had_quorum ? "the quorum is lost"
                             : "there is no quorum",
                nodeset_count(nodes->usable), nodes->count);
    }
    if (alarms->state == QUORUM_GUARDED) {
        log_add(locks->log, REDLOCK_LOG_WARNING, now_ns,
                "no lock can be had for %" PRId64 " ms: too few nodes have been up for the restart "
                "guard of %" PRIu64 " ms",
                (alarms_ready_ns(alarms, locks) - now_ns) / NS_PER_MS + 1, guard_ms(alarms, locks));
    } else if (alarms->state == QUORUM_READY && before->state == QUORUM_GUARDED) {
        log_add(locks->log, REDLOCK_LOG_INFO, now_ns,
                "the restart guard is over: locks can be had");
    }
}

int64_t alarms_tell(struct alarms *alarms, const struct locks *locks, int64_t now_ns) {
    const struct scheduler *scheduler = locks->scheduler;
    warn_of_short_guard(alarms, locks);
    const struct alarms before = *alarms;
    const int64_t ready_ns = alarms_ready_ns(alarms, locks);
    if (ready_ns != NEVER) {
        alarms->state = now_ns >= ready_ns ? QUORUM_READY : QUORUM_GUARDED;
    } else if (before.state != QUORUM_UNKNOWN ||
               !is_quorum(&scheduler->nodes, nodes_expected(&scheduler->nodes))) {
        alarms->state = QUORUM_MISSING;
    }
    if (alarms->state != before.state && !scheduler->closing) {
        const bool has_quorum = alarms->state >= QUORUM_GUARDED;
        const bool is_ready = alarms->state == QUORUM_READY;
        log_change(&before, alarms, locks, now_ns);
        if (alarms->on_quorum != NULL && has_quorum != (before.state >= QUORUM_GUARDED)) {
            alarms->on_quorum(has_quorum, locks->log->data);
        }
        if (alarms->on_ready != NULL && is_ready != (before.state == QUORUM_READY) &&
            !scheduler->closing) {
            alarms->on_ready(is_ready, locks->log->data);
        }
    }
    return ready_ns > now_ns ? ready_ns : NEVER;
}
