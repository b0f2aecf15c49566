/* A node's *birth* is the last moment at which it may have lost a key early, or at which another
 * server may have spoken for it. The restart guard runs from then.
 *
 * All clients learn it from the node's witness. Whoever finds that the witness does not fit the
 * server's INFO sets a new one. What only one client can know, such as a step of a clock that may
 * be its own, makes the node younger for that client alone. */
#pragma once

#include "protocol/health.h"
#include "protocol/votes.h"
#include "quorum/clock.h"

/* Before any birth, and far enough from overflow for any sum. */
#define LONG_AGO (-2 * AGE_MAX_MS * NS_PER_MS)

/* For how long a deposed primary's votes may still count: see confirmation.h. Its successor is born
 * this long after it is first seen. */
#define SUCCESSION_NS (3500 * NS_PER_MS)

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
    struct dated shared; /* by the witness, or without one by the uptime */
    struct dated own;    /* by what this client alone has seen */
    int64_t earliest_ns; /* no client has counted the node's age from before this */

    /* As of the latest health check: */
    bool is_known; /* there has been one */
    struct info info;
    int64_t booted_ns;
    int64_t heard_ns;
    bool has_witness;
    struct witness witness;
    bool is_trusted; /* the witness fits the server, and no check since has cast doubt on it */
    struct node_clock age_clock;
    struct node_clock wall_clock;

    bool can_move;    /* its keys may be taken to another server, the witness among them */
    bool has_moved;   /* it is at another address than at the latest health check */
    bool was_demoted; /* we have seen it as a replica since then */
    bool was_emptied; /* its witness has vanished, and there is no settled one yet */
    bool wants_init;
};

struct birth_news {
    bool is_born;
    int64_t clock_jump_ns; /* as clock_take gives it */
};

void birth_init(struct birth *birth);

/* Takes a health check, which `is_handshake` if it is the first of its connection. */
struct birth_news birth_take_health(struct birth *birth, const struct health *health,
                                    struct exchange exchange, bool is_handshake);

/* Takes the check that follows votes. Returns whether it shows a birth, which the next health check
 * will explain. */
bool birth_take_check(struct birth *birth, const struct checked *checked, struct exchange exchange);

/* Whether the witness of this health check must be replaced. If so, it fills in by what. The
 * request has its nonce already. */
bool birth_plan_witness(const struct birth *birth, const struct health *health,
                        struct health_request *request);

/* Whether it would change anything to learn that the node is new. */
bool birth_could_use_init(const struct health *health);

/* Why a node is young, in words that follow its name. */
const char *birth_reason(redlock_age_source source);

static inline struct dated birth_latest(const struct birth *birth) {
    return birth->own.ns > birth->shared.ns ? birth->own : birth->shared;
}
