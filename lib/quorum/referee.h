/* A primary that has been replaced by its replica goes on granting to the clients that it still
 * has. So where a server has replicas, its votes count only while a *referee's* word that it is the
 * primary is fresh. The replicas are the referee while all of them keep up. Otherwise it is the
 * node's address, which must lead a new connection to the same server. Sentinels and clusters have
 * referees of their own, whose word client/finder.c brings. */
#pragma once

#include "quorum/birth.h"

struct referee {
    bool is_outside; /* the word is brought, and neither replicas nor the address are asked */
    bool is_needed;
    bool asks_address; /* a replica has left, or lags */
    uint64_t replicas; /* the most that the server has had at once */
    int64_t word_ns;   /* it was the primary then */
    int64_t ask_ns;    /* when the address is to be asked again */
};

/* Forgets what it knows of a server, when another has taken its place. */
void referee_forget(struct referee *referee);

/* Takes a health check that was asked for at `asked_ns`. */
void referee_take_health(struct referee *referee, const struct health *health, int64_t asked_ns);

/* A connection that was begun at `connected_ns` has reached the server. */
void referee_take_connection(struct referee *referee, int64_t connected_ns, int64_t now_ns);

static inline bool referee_vouches(const struct referee *referee, int64_t now_ns) {
    return !referee->is_needed || now_ns - referee->word_ns < HANDOVER_NS;
}

/* When a new connection is wanted. */
static inline int64_t referee_ask_ns(const struct referee *referee) {
    return referee->asks_address ? referee->ask_ns : NEVER;
}
