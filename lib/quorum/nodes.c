#include "quorum/nodes.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

void nodes_init(struct nodes *nodes, uint32_t count) {
    assert(count >= 1 && count <= REDLOCK_NODES_MAX);
    nodes->count = count;
    nodes->all = nodes->connecting = nodeset_of(count) - 1;
    FOR_EACH_NODE (node, nodes->all) {
        nodes->at[node].state = REDLOCK_NODE_PENDING;
    }
}

void nodes_set_state(struct nodes *nodes, uint32_t node, redlock_cause state) {
    nodes->at[node].state = state;
    nodes->at[node].demoted |= state == REDLOCK_NODE_REPLICA;
    nodes->connecting &= ~nodeset_of(node);
    nodes->usable &= ~nodeset_of(node);
    nodes->usable |= state == REDLOCK_NODE_OK ? nodeset_of(node) : 0;
}

bool nodes_admit(struct nodes *nodes, uint32_t node, const char *run_id, int64_t uptime_s,
                 int64_t now_ns, uint32_t *twin) {
    struct node *entry = &nodes->at[node];
    const bool identified = run_id[0] != '\0';
    /* An entry keeps its server's vote while disconnected: a round may have counted it already. */
    FOR_EACH_NODE (other, identified ? nodes->all & ~nodeset_of(node) : 0) {
        if (strcmp(nodes->at[other].run_id, run_id) == 0) {
            *twin = other;
            entry->run_id[0] = '\0';
            entry->known = true;
            return false;
        }
    }
    /* Uptime is a difference of whole seconds, so it can read up to one too many. */
    const int64_t booted_ns = now_ns - later(uptime_s - 1, 0) * NS_PER_S;
    /* With no run_id, a server is known by when it says that it started. */
    const bool is_same = strcmp(entry->run_id, run_id) == 0 &&
                         (identified || llabs(booted_ns - entry->booted_ns) <= 2 * NS_PER_S);
    if (uptime_s < 0 || entry->demoted || (entry->known && !is_same)) {
        /* Another server, or another role: a long uptime says nothing of what it remembers. */
        entry->born_ns = now_ns;
    } else if (!entry->known || !identified) {
        entry->born_ns = entry->known ? later(entry->born_ns, booted_ns) : booted_ns;
    }
    entry->booted_ns = booted_ns;
    entry->has_unnoted_promotion = false;
    entry->clock = (struct node_clock){0};
    nodes->promoted &= ~nodeset_of(node);
    nodes->hiding_uptime &= ~nodeset_of(node);
    nodes->hiding_uptime |= uptime_s < 0 ? nodeset_of(node) : 0;
    (void)snprintf(entry->run_id, sizeof entry->run_id, "%s", run_id);
    entry->known = true;
    entry->demoted = false;
    nodes_set_state(nodes, node, REDLOCK_NODE_OK);
    return true;
}

bool nodes_see_promotion(struct nodes *nodes, uint32_t node, const struct health *health,
                         int64_t now_ns) {
    struct node *entry = &nodes->at[node];
    entry->has_unnoted_promotion |= health->promoted_ms == -PROMOTION_UNNOTED;
    nodes->promoted |= health->promoted_ms >= 0 ? nodeset_of(node) : 0;
    /* One note is taken once: each delay in reading it would make the node a little younger. */
    if (health->promoted_ms < 0 || health->clock_ms - health->promoted_ms == entry->noted_ms) {
        return false;
    }
    entry->noted_ms = health->clock_ms - health->promoted_ms;
    /* The note's time is rounded down. */
    const int64_t promoted_ns = now_ns - ms_to_ns((uint64_t)later(health->promoted_ms - 1, 0));
    entry->born_ns = later(entry->born_ns, promoted_ns);
    return true;
}

int64_t nodes_guard_end_ns(const struct nodes *nodes, nodeset set, int64_t guard_ns) {
    int64_t end_ns = NEVER;
    FOR_EACH_NODE (youngest, set) {
        const int64_t born_ns = nodes->at[youngest].born_ns;
        nodeset as_old = 0;
        FOR_EACH_NODE (node, set) {
            as_old |= nodes->at[node].born_ns <= born_ns ? nodeset_of(node) : 0;
        }
        end_ns = is_quorum(nodes, as_old) ? earlier(end_ns, born_ns + guard_ns + 1) : end_ns;
    }
    return end_ns;
}
