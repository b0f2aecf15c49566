/* The *birth record* is a field of the ledger. It says when the node was born, and which state of
 * which server that is about. docs/format.md has its form. */
#pragma once

#include "base/text.h"

struct record {
    uint32_t nonce;     /* new with each record; 0 if there is none */
    bool is_settled;    /* the rest is there: someone has compared the server with its nonce */
    int64_t written_ms; /* this and the next are on the node's clock */
    int64_t born_ms;
    redlock_age_source cause;
    bool keeps_copies;
    uint32_t database;
    /* The rest is as the server and its sentinels showed it, or 0 where they did not. */
    uint64_t run_id;
    uint64_t former_id;
    uint64_t evictions;
    uint64_t epoch;
};

enum { RECORD_SIZE = 128 };

/* The age of a node that has never granted a lock, and the most that any has. */
#define AGE_MAX_MS (INT64_C(20) * 365 * 24 * 3600 * 1000)

/* Its birth was still to come when it was written. */
static inline bool record_is_dated_ahead(const struct record *record) {
    return record->born_ms > record->written_ms;
}

/* A value that it does not understand is not settled. */
struct record record_read(struct span value);

/* Writes what follows the nonce and the two times, which the node fills in. */
void record_write_subject(const struct record *record, struct text *text);
