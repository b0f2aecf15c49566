/* A node's *birth* is the last moment at which it may have lost a key early, or at which another
 * server may have spoken for it. The restart guard runs from then.
 *
 * All clients learn it from the node's record: see ruling.h. What only one client can know, such as
 * a step of a clock that may be its own, makes the node younger for that client alone. */
#pragma once

#include "quorum/clock.h"
#include "quorum/ruling.h"

/* Before any birth, and far enough from overflow for any sum. */
#define LONG_AGO (-2 * AGE_MAX_MS * NS_PER_MS)

#define SUCCESSION_NS (SUCCESSION_MS * NS_PER_MS)

/* When an answer was asked for, and when it came. */
struct exchange {
    int64_t asked_ns;
    int64_t heard_ns;
    uint32_t drift_ppm;
};

struct dated {
    int64_t ns; /* at the latest */
    redlock_age_source source;
};

struct birth {
    struct dated shared; /* by the record */
    struct dated own;    /* by what this client alone has seen */
    int64_t earliest_ns; /* no client has counted the node's age from before this */

    /* As of the latest check or health check: */
    bool is_known; /* there has been one */
    bool fits;
    uint32_t nonce;
    int64_t shown_ns;      /* the birth by that answer alone, if the record fits */
    struct record settled; /* the latest record that was */
    uint32_t refuted_nonce;
    struct info info;
    struct node_clock clock;
    int64_t booted_ns; /* as of the latest handshake */

    /* Its owner sets these. */
    uint32_t database;
    uint64_t epoch; /* this and the next: see struct evidence */
    int64_t named_for_ms;
    bool may_have_moved; /* since it last had a record that fitted */
    bool was_demoted;    /* we have seen it as a replica since the latest health check */
    uint32_t vouched_nonce;
};

struct birth_news {
    bool is_born;
    int64_t clock_jump_ns; /* as clock_take gives it */
};

void birth_init(struct birth *birth);

/* Takes a check or a health check, which `is_handshake` if it is the first of its connection. */
struct birth_news birth_take(struct birth *birth, const struct health *health,
                             struct exchange exchange, bool is_handshake);

/* What is to be done about the record that a health check has shown. */
struct ruling birth_rule_on(const struct birth *birth, const struct health *health);

/* Why a node is young, in words that follow its name. */
const char *birth_reason(redlock_age_source source);

static inline struct dated birth_latest(const struct birth *birth) {
    return birth->own.ns > birth->shared.ns ? birth->own : birth->shared;
}
