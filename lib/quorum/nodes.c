#include "quorum/nodes.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"

void roster_init(struct roster *roster, uint32_t count) {
    assert(count >= 1 && count <= REDLOCK_NODES_MAX);
    *roster = (struct roster){.count = count, .quorum = count / 2 + 1};
    roster->all = nodeset_of(count) - 1;
    roster->connecting = roster->all;
    FOR_EACH_NODE (node, roster->all) {
        roster->nodes[node].cause = REDLOCK_NODE_PENDING;
    }
}

void roster_set_cause(struct roster *roster, uint32_t node, redlock_cause cause) {
    roster->nodes[node].cause = cause;
    roster->nodes[node].demoted |= cause == REDLOCK_NODE_REPLICA;
    roster->connecting &= ~nodeset_of(node);
    roster->usable &= ~nodeset_of(node);
    if (cause == REDLOCK_NODE_OK) {
        roster->usable |= nodeset_of(node);
    }
}

/* An entry keeps its server's vote while disconnected: a round may have counted it already. */
static bool find_twin(const struct roster *roster, uint32_t node, const char *run_id,
                      uint32_t *twin) {
    FOR_EACH_NODE (other, roster->all & ~nodeset_of(node)) {
        if (run_id[0] != '\0' && strcmp(roster->nodes[other].run_id, run_id) == 0) {
            *twin = other;
            return true;
        }
    }
    return false;
}

bool roster_admit(struct roster *roster, uint32_t node, const char *run_id, int64_t uptime_s,
                  int64_t now_ns, uint32_t *twin) {
    struct node *entry = &roster->nodes[node];
    if (find_twin(roster, node, run_id, twin)) {
        entry->run_id[0] = '\0';
        entry->known = true;
        return false;
    }
    const bool identified = run_id[0] != '\0';
    if (!identified || entry->demoted || (entry->known && strcmp(entry->run_id, run_id) != 0)) {
        /* Another server, or another role: a long uptime says nothing of what it remembers. */
        entry->born_ns = now_ns;
    } else if (!entry->known) {
        /* Uptime is a difference of whole seconds, so it can read up to one too many. */
        entry->born_ns = now_ns - later(uptime_s - 1, 0) * NS_PER_S;
    }
    (void)snprintf(entry->run_id, sizeof entry->run_id, "%s", run_id);
    entry->known = true;
    entry->demoted = false;
    roster_set_cause(roster, node, REDLOCK_NODE_OK);
    return true;
}

nodeset roster_with_room(const struct roster *roster, nodeset nodes, uint32_t backlog) {
    FOR_EACH_NODE (node, nodes) {
        if (roster->nodes[node].pipeline.count >= backlog) {
            nodes &= ~nodeset_of(node);
        }
    }
    return nodes;
}

int64_t roster_guard_end_ns(const struct roster *roster, nodeset nodes, int64_t guard_ns) {
    int64_t end_ns = NEVER;
    FOR_EACH_NODE (youngest, nodes) {
        const int64_t born_ns = roster->nodes[youngest].born_ns;
        uint32_t as_old = 0;
        FOR_EACH_NODE (node, nodes) {
            as_old += roster->nodes[node].born_ns <= born_ns;
        }
        if (as_old >= roster->quorum) {
            end_ns = earlier(end_ns, born_ns + guard_ns + 1);
        }
    }
    return end_ns;
}
