#include "quorum/concerns.h"

const struct concern_text concern_texts[CONCERNS] = {
    [CONCERN_CLOCK_APART] = {REDLOCK_LOG_UNSAFE,
                             "has a clock that is over a second from the other nodes'; if it is "
                             "stepped forward, its locks expire early. Restart it once it is set"},
    [CONCERN_NO_WITNESS] =
        {REDLOCK_LOG_WARNING,
         "denies the witness, so a client that connects after a flush or an eviction does not know "
         "of it, and could be a second holder; it needs SET, MGET and PTTL on the keys " MARKS_NAME
         "*, after the prefix"},
    [CONCERN_UNSEEN_FAILOVER] = {REDLOCK_LOG_UNSAFE,
                                 "has been a replica and cannot note its promotion, so a failover "
                                 "could let in a second holder; it needs SET, MGET and PTTL on the "
                                 "keys " MARKS_NAME "*, after the prefix"},
    [CONCERN_EVICTS] = {REDLOCK_LOG_WARNING,
                        "may evict keys, and has no vote for one restart guard after each "
                        "eviction; keep it below maxmemory, or set maxmemory-policy noeviction"},
    [CONCERN_EVICTS_UNSEEN] =
        {REDLOCK_LOG_UNSAFE,
         "may evict locks, and with the restart guard off or the witness denied, that could let "
         "in a second holder; set maxmemory-policy noeviction"},
    [CONCERN_LOSES_WRITES] =
        {REDLOCK_LOG_WARNING,
         "does not fsync every write, and the restart guard is off: its restart "
         "could let in a second holder. Turn the guard on; for new nodes, see redlock init"},
    [CONCERN_MAY_LOSE_WRITES] =
        {REDLOCK_LOG_WARNING, "denies CONFIG GET, so nothing shows that it fsyncs every write, as "
                              "it must while the restart guard is off"},
    [CONCERN_SHARES_SERVER] = {REDLOCK_LOG_WARNING,
                               "shares its primary with another of the three votes, so they fail "
                               "together; move this hash slot to a primary that has no vote"},
};

uint32_t concerns_of(const struct nodes *nodes, uint32_t node) {
    const struct node *entry = &nodes->at[node];
    const struct birth *birth = &entry->birth;
    const bool evicts = birth->info.has_eviction_policy && birth->info.has_memory_limit;
    const bool sees_births = birth->has_witness && !nodes->guard_off;
    nodeset apart = 0;
    FOR_EACH_NODE (other, nodes->usable) {
        apart |= clocks_differ(&birth->wall_clock, &nodes->at[other].birth.wall_clock)
                     ? nodeset_of(other)
                     : 0;
    }
    bool shares_server = false;
    FOR_EACH_NODE (other, nodes->usable & (nodeset_of(node) - 1)) {
        shares_server |=
            entry->run_id[0] != '\0' && strcmp(entry->run_id, nodes->at[other].run_id) == 0;
    }
    const bool concerns[CONCERNS] = {
        /* Of two that differ, the blame is on the one that differs from most. */
        [CONCERN_CLOCK_APART] = 2 * nodeset_count(apart) >= nodes->count,
        [CONCERN_NO_WITNESS] = !birth->has_witness && !nodes->guard_off,
        [CONCERN_UNSEEN_FAILOVER] = !birth->has_witness && birth->info.was_replica,
        [CONCERN_EVICTS] = evicts && sees_births,
        [CONCERN_EVICTS_UNSEEN] = evicts && !sees_births,
        [CONCERN_LOSES_WRITES] = entry->durability == DURABILITY_LOSES_WRITES,
        [CONCERN_MAY_LOSE_WRITES] = entry->durability == DURABILITY_UNKNOWN,
        [CONCERN_SHARES_SERVER] = shares_server,
    };
    uint32_t bits = 0;
    for (uint32_t concern = 0; concern < CONCERNS && nodeset_has(nodes->usable, node); concern++) {
        bits |= (concerns[concern] ? 1U : 0U) << concern;
    }
    return bits;
}
