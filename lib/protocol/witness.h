/* The witness is a key with a fixed, huge TTL, so what it has used up of that is the node's age.
 * Its value says which state of the server it is about. */
#pragma once

#include "base/text.h"

/* What changes in INFO whenever a server may have lost keys. The ids are hashed, and each is 0
 * where the server shows none. */
struct history {
    uint64_t run_id;
    uint64_t former_id; /* of the primary whose replica it was */
    uint64_t received;  /* bytes, as a replica */
    uint64_t evictions;
    uint64_t swaps;
    bool may_hide_evictions; /* it may evict, and its statistics have been reset */
};

struct witness {
    uint64_t nonce;  /* 0 if there is no witness */
    bool is_settled; /* the rest is there: someone has compared it with INFO */
    redlock_age_source source;
    bool has_survived; /* the restart that it is about */
    uint64_t replicas; /* the most that the server is known to have had at once */
    struct history history;
};

enum { WITNESS_SIZE = 200 };

/* The age of a node that has never granted a lock, and the most that any has. */
#define AGE_MAX_MS (INT64_C(20) * 365 * 24 * 3600 * 1000)

/* It differs by database, so that a witness which SWAPDB has brought shows an impossible age. */
int64_t witness_ttl_ms(uint32_t database);

/* A value that it does not understand is not settled. */
struct witness witness_read(struct span value);
void witness_write(const struct witness *witness, struct text *text);

/* Whether the server has been a replica since. Either trace can also fade, which means nothing. */
bool history_shows_promotion(const struct history *before, const struct history *now);

/* Whether it is the same run of one server, which has kept all its keys since. */
bool history_is_unbroken(const struct history *before, const struct history *now);
