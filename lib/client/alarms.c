#include "client/alarms.h"

#include <inttypes.h>

#include "observe/audit.h"

static int64_t guard_ns(const struct alarms *alarms, const struct locks *locks) {
    return locks_guard_ns(locks, alarms->longest_ttl_ms != 0 ? (uint32_t)alarms->longest_ttl_ms
                                                             : DEFAULT_TTL_MS);
}

uint64_t alarms_guard_ms(const struct alarms *alarms, const struct locks *locks) {
    return locks->scheduler->nodes.guard_off ? 0 : (uint64_t)(guard_ns(alarms, locks) / NS_PER_MS);
}

int64_t alarms_ready_ns(const struct alarms *alarms, const struct locks *locks) {
    const struct nodes *nodes = &locks->scheduler->nodes;
    return nodes_guard_end_ns(nodes, nodes->usable, guard_ns(alarms, locks));
}

void alarms_warn(struct alarms *alarms, const struct locks *locks, const struct host *host) {
    if (locks->guard_ms != 0 && ms_to_ns(alarms->longest_ttl_ms) > guard_ns(alarms, locks) &&
        !alarms->warned_of_own_ttl) {
        alarms->warned_of_own_ttl = true;
        log_at_once(locks->log, REDLOCK_LOG_UNSAFE,
                    "a TTL of %" PRIu64 " ms exceeds the restart guard of %" PRIu64
                    " ms: a node's restart could let in a second holder",
                    alarms->longest_ttl_ms, locks->guard_ms);
    }
    if (locks->uncovered[0] != '\0' && !alarms->warned_of_other_ttl) {
        alarms->warned_of_other_ttl = true;
        log_at_once(locks->log, REDLOCK_LOG_UNSAFE,
                    "%s: a node's restart could let in a second holder. Set the guard to the "
                    "longest TTL of the name, in every client",
                    locks->uncovered);
    }
    if (locks->highest_mark > alarms->judged_mark && !alarms->warned_of_marks) {
        char line[LOG_LINE_SIZE];
        struct text text = TEXT_IN(line);
        alarms->judged_mark = locks->highest_mark;
        alarms->warned_of_marks =
            audit_mark(locks->highest_mark,
                       nodes_clock_us(&locks->scheduler->nodes, host->ops->now_ns(host->context),
                                      host->ops->wall_us(host->context)),
                       alarms_guard_ms(alarms, locks), &text);
        if (alarms->warned_of_marks) {
            log_at_once(locks->log, REDLOCK_LOG_UNSAFE, "%s", line);
        }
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
                "no lock can be had for %" PRId64
                " ms: too few nodes are known to have been up for the restart "
                "guard of %" PRIu64 " ms",
                (alarms_ready_ns(alarms, locks) - now_ns) / NS_PER_MS + 1,
                (uint64_t)(guard_ns(alarms, locks) / NS_PER_MS));
    } else if (alarms->state == QUORUM_READY && before->state == QUORUM_GUARDED) {
        log_add(locks->log, REDLOCK_LOG_INFO, now_ns,
                "the restart guard is over: locks can be had");
    }
}

int64_t alarms_tell(struct alarms *alarms, const struct locks *locks, int64_t now_ns) {
    const struct scheduler *scheduler = locks->scheduler;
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
