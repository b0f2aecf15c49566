#include "quorum/concerns.h"

const struct concern_text concern_texts[CONCERNS] = {
    [CONCERN_CLOCK_APART] = {REDLOCK_LOG_UNSAFE,
                             "has a clock that is over a second from the other nodes'; if it is "
                             "stepped forward, its locks expire early. Restart it once it is set"},
    [CONCERN_UNNOTED_PROMOTION] =
        {REDLOCK_LOG_UNSAFE, "has been a replica and cannot note its promotion, so a failover "
                             "could let in a second holder; it needs HMGET and HSET on the "
                             "key " MARKS_NAME STATE_SUFFIX ", after the prefix"},
    [CONCERN_LOSES_WRITES] =
        {REDLOCK_LOG_WARNING,
         "does not fsync every write, and the restart guard is off: its restart "
         "could let in a second holder. Unless it is a test node, turn the guard "
         "on, or set appendonly yes and appendfsync always"},
    [CONCERN_MAY_LOSE_WRITES] =
        {REDLOCK_LOG_WARNING, "denies CONFIG GET, so nothing shows that it fsyncs every write, as "
                              "it must while the restart guard is off"},
};

uint32_t concerns_of(const struct nodes *nodes, uint32_t node) {
    const struct node *entry = &nodes->at[node];
    nodeset apart = 0;
    FOR_EACH_NODE (other, nodes->usable) {
        apart |= clocks_differ(&entry->clock, &nodes->at[other].clock) ? nodeset_of(other) : 0;
    }
    const bool concerns[CONCERNS] = {
        /* Of two that differ, the blame is on the one that differs from most. */
        [CONCERN_CLOCK_APART] = 2 * nodeset_count(apart) >= nodes->count,
        [CONCERN_UNNOTED_PROMOTION] = entry->has_unnoted_promotion,
        [CONCERN_LOSES_WRITES] = entry->durability == DURABILITY_LOSES_WRITES,
        [CONCERN_MAY_LOSE_WRITES] = entry->durability == DURABILITY_UNKNOWN,
    };
    uint32_t bits = 0;
    for (uint32_t concern = 0; concern < CONCERNS && nodeset_has(nodes->usable, node); concern++) {
        bits |= (concerns[concern] ? 1U : 0U) << concern;
    }
    return bits;
}
