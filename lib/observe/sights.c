#include "observe/sights.h"

#include <string.h>

static uint64_t part_of(const struct answer *answer, enum seen part) {
    return (uint64_t)answer->reply.values[1 + part].integer;
}

static redlock_finding finding_of(const struct answer *answer) {
    return (redlock_finding){.state = (redlock_key_state)part_of(answer, SEEN_STATE),
                             .ttl_ms = part_of(answer, SEEN_LEFT_MS),
                             .waiters = part_of(answer, SEEN_WAITERS),
                             .holder = part_of(answer, SEEN_DIGEST)};
}

void sight_read(struct sight *sight, const struct answer *answer) {
    const struct span token = answer->reply.values[1 + SEEN_TOKEN].text;
    const struct span owner = answer->reply.values[1 + SEEN_OWNER].text;
    sight->finding = finding_of(answer);
    sight->verdict = (redlock_verdict)part_of(answer, SEEN_VERDICT);
    sight->since_ms = part_of(answer, SEEN_SINCE_MS);
    sight->readers = part_of(answer, SEEN_READERS);
    sight->slots = (uint32_t)part_of(answer, SEEN_SLOTS);
    sight->group_size = (uint32_t)part_of(answer, SEEN_NAMES);
    sight->fence = 0;
    span_to_number(answer->reply.values[1 + SEEN_FENCE].text, INT64_MAX, &sight->fence);
    span_copy(sight->token, sizeof sight->token, token);
    span_copy(sight->owner, sizeof sight->owner, owner);
}

static nodeset nodes_with(const struct sight *sights, nodeset among, redlock_verdict verdict) {
    nodeset nodes = 0;
    FOR_EACH_NODE (node, among) {
        nodes |= sights[node].verdict == verdict ? nodeset_of(node) : 0;
    }
    return nodes;
}

/* The most nodes that have one holder or offer. A seal counts for the holder that it names. */
static nodeset largest_party(const struct sight *sights, nodeset answered) {
    const nodeset taken = answered & ~nodes_with(sights, answered, REDLOCK_VERDICT_FREE) &
                          ~nodes_with(sights, answered, REDLOCK_VERDICT_BLOCKED);
    nodeset largest = 0;
    FOR_EACH_NODE (node, taken) {
        nodeset alike = 0;
        FOR_EACH_NODE (other, taken) {
            alike |=
                sights[other].finding.holder == sights[node].finding.holder ? nodeset_of(other) : 0;
        }
        largest = nodeset_count(alike) > nodeset_count(largest) ? alike : largest;
    }
    return largest;
}

bool sights_agree(const struct sight *sights, const struct round *round) {
    return is_quorum(round->nodes, nodes_with(sights, round->yes, REDLOCK_VERDICT_FREE)) ||
           is_quorum(round->nodes, largest_party(sights, round->yes));
}

static uint64_t free_in_ms(const struct sight *sights, const struct round *round) {
    const nodeset expiring = round->yes & ~nodes_with(sights, round->yes, REDLOCK_VERDICT_BLOCKED);
    uint64_t soonest_ms = REDLOCK_FOREVER;
    FOR_EACH_NODE (node, expiring) {
        const uint64_t ttl_ms = sights[node].finding.ttl_ms;
        nodeset free_by_then = 0;
        FOR_EACH_NODE (other, expiring) {
            free_by_then |= sights[other].finding.ttl_ms <= ttl_ms ? nodeset_of(other) : 0;
        }
        soonest_ms =
            is_quorum(round->nodes, free_by_then) && ttl_ms < soonest_ms ? ttl_ms : soonest_ms;
    }
    return soonest_ms;
}

static redlock_verdict judge(const struct sight *sights, const struct round *round, nodeset party,
                             nodeset assumed) {
    const struct nodes *nodes = round->nodes;
    if (!is_quorum(nodes, round->yes)) {
        return REDLOCK_VERDICT_NO_QUORUM;
    }
    if (is_quorum(nodes, nodes_with(sights, round->yes, REDLOCK_VERDICT_FREE))) {
        return REDLOCK_VERDICT_FREE;
    }
    if (party != 0 && is_quorum(nodes, party | assumed)) {
        const nodeset unsealed = party & ~nodes_with(sights, party, REDLOCK_VERDICT_BROKEN);
        return unsealed != 0 && is_quorum(nodes, unsealed | assumed)
                   ? sights[__builtin_ctz(unsealed)].verdict
                   : REDLOCK_VERDICT_BROKEN;
    }
    const nodeset blocked = nodes_with(sights, round->yes, REDLOCK_VERDICT_BLOCKED);
    return is_quorum(nodes, nodes->all & ~blocked) ? REDLOCK_VERDICT_CONTENDED
                                                   : REDLOCK_VERDICT_BLOCKED;
}

static uint32_t count_alike(const struct sight *sights, nodeset party, const struct sight *sight) {
    uint32_t count = 0;
    FOR_EACH_NODE (node, party) {
        count +=
            sights[node].fence == sight->fence && strcmp(sights[node].owner, sight->owner) == 0;
    }
    return count;
}

/* A node may lack some of the readers, or have missed a change of the label. A seal on a node that
 * was free has no label at all. */
static bool tells_more(const struct sight *sights, nodeset party, const struct sight *sight,
                       const struct sight *other) {
    if (sight->readers != other->readers) {
        return sight->readers > other->readers;
    }
    if ((sight->since_ms != 0) != (other->since_ms != 0)) {
        return sight->since_ms != 0;
    }
    return count_alike(sights, party, sight) > count_alike(sights, party, other);
}

static const struct sight *most_telling(const struct sight *sights, nodeset party) {
    const struct sight *best = NULL;
    FOR_EACH_NODE (node, party) {
        if (best == NULL || tells_more(sights, party, &sights[node], best)) {
            best = &sights[node];
        }
    }
    return best;
}

/* It stays the same while one holder has the key under one label, whatever its token. */
static uint64_t hash_holder(const struct sight *sight) {
    if (strlen(sight->token) != TOKEN_LENGTH) {
        return sight->finding.holder;
    }
    return (uint64_t)token_identity(sight->token) << 32 |
           (uint32_t)(fnv_hash(span_of(sight->owner)) ^ sight->fence);
}

void sights_sum_up(struct sight *sights, const struct observer *observer, nodeset assumed,
                   uint64_t wall_ms, struct view *view) {
    const struct round *round = &observer->task.round;
    /* What stands in for a holder on one node must not hide the holder on another. */
    const nodeset holders = largest_party(
        sights, round->yes & ~nodes_with(sights, round->yes, REDLOCK_VERDICT_OFFERED) &
                    ~nodes_with(sights, round->yes, REDLOCK_VERDICT_RESTING));
    const nodeset party = holders != 0 && is_quorum(round->nodes, holders | assumed)
                              ? holders
                              : largest_party(sights, round->yes);
    const redlock_verdict verdict = judge(sights, round, party, assumed);
    redlock_summary *summary = &view->summary;
    *summary = (redlock_summary){.size = sizeof *summary,
                                 .verdict = verdict,
                                 .change_id = 1 + (uint64_t)verdict,
                                 .owner = "",
                                 .free_in_ms = verdict != REDLOCK_VERDICT_NO_QUORUM
                                                   ? free_in_ms(sights, round)
                                                   : REDLOCK_FOREVER,
                                 .nodes = round->nodes->count,
                                 .findings = view->findings};
    FOR_EACH_NODE (node, round->nodes->all) {
        redlock_finding *finding = &sights[node].finding;
        *finding = observer_finding(observer, node, round->topic.key, *finding);
        if (finding->state == REDLOCK_KEY_HELD && sights[node].verdict != REDLOCK_VERDICT_HELD) {
            finding->detail = redlock_verdict_name(sights[node].verdict);
        }
        view->findings[node] = finding;
        summary->name = finding->name;
        summary->name_length = finding->name_length;
        summary->waiters =
            finding->waiters > summary->waiters ? finding->waiters : summary->waiters;
    }

    const bool has_holder = verdict != REDLOCK_VERDICT_FREE && verdict != REDLOCK_VERDICT_OFFERED &&
                            verdict < REDLOCK_VERDICT_BLOCKED;
    view->holding = has_holder ? party : 0;
    view->holder = most_telling(sights, view->holding);
    if (view->holder != NULL) {
        const struct sight *holder = view->holder;
        summary->change_id |= hash_holder(holder) << 8;
        summary->fence = holder->fence;
        summary->owner = holder->owner;
        if (holder->since_ms != 0) {
            summary->held_ms = wall_ms > holder->since_ms ? wall_ms - holder->since_ms : 1;
        }
        summary->readers = holder->readers;
        summary->slots = holder->slots;
        summary->group_size = holder->group_size;
    }
}
