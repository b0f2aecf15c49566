/* What a client's locks share. */
#pragma once

#include "base/log.h"
#include "quorum/scheduler.h"

struct locks {
    struct scheduler *scheduler;
    struct log *log;
    struct span prefix;
    redlock_ending_cb on_ending; /* or NULL */
    void *ending_data;
    uint32_t drift_ppm;
    uint64_t guard_ms; /* 0 for each lock's own TTL */

    void *lines; /* a tsearch tree of each key's first local waiter */
    int64_t line_count;
    int64_t held_count;
    uint64_t serial;               /* of the latest token or waiter */
    uint32_t successors;           /* tokens that it has made for receipts */
    uint64_t last_fence;           /* the highest that this client has proposed or seen */
    uint64_t highest_mark;         /* that a node has shown it */
    char uncovered[LOG_LINE_SIZE]; /* the first lock seen to outlast its guard, in words, or "" */
    bool wants_offers;             /* a waiter has met contention */
    int64_t beat_phase_ns;         /* keeps its polls apart from other clients' */
    int64_t hints_differ_until_ns; /* a waiter has lately had hints of several slots at once */
    struct crowded {
        uint32_t hash; /* of a key for which others have lately been waiting */
        int64_t until_ns;
    } crowded[64];
    redlock_stats stats; /* with histograms that are not yet published */
};

/* How long a grant of this TTL can be trusted, from the start of its round. */
int64_t locks_validity_ns(const struct locks *locks, uint32_t ttl_ms);

/* The shortest TTL that gives this validity. */
uint32_t locks_ttl_ms(const struct locks *locks, int64_t validity_ns);

/* The guard of a lock with this TTL. */
int64_t locks_guard_ns(const struct locks *locks, uint32_t ttl_ms);

/* A carried vote counts if its node is born before this, so within the lease. A birth that is still
 * to come is dated with the drift added, so that is added to the lease too. */
int64_t locks_carried_until_ns(const struct locks *locks, int64_t valid_until_ns, int64_t now_ns);

/* Only nodes born before this may vote in a round that starts at `start_ns`. */
int64_t locks_born_before_ns(const struct locks *locks, uint32_t ttl_ms, int64_t start_ns);

/* Refuses to extend a lock for longer than other clients' guards can be expected to cover. */
redlock_status locks_allow_extension(const struct locks *locks, uint64_t ttl_ms, uint64_t wanted_ms,
                                     redlock_error *error);

/* Why a round that asks for no grant was lost. */
static inline redlock_status why_no_quorum(const struct round *round, int64_t now_ns) {
    const redlock_status status = round_failure(round, now_ns);
    return status == REDLOCK_BUSY ? REDLOCK_NO_QUORUM : status;
}
