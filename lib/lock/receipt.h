/* What a detached lock leaves for its adopter, and its form as text. docs/format.md has that. */
#pragma once

#include "protocol/keys.h"
#include "quorum/nodes.h"

struct receipt {
    char token[TOKEN_LENGTH];
    uint64_t ttl_ms;
    uint64_t fence;
    uint64_t since_ms; /* this and the next are on the wall clock */
    uint64_t detached_ms;
    uint64_t rest_ms;  /* of its minimum hold, as of then */
    nodeset confirmed; /* only these nodes are known to have had the lock throughout */
    size_t name_length;
    char name[REDLOCK_NAME_MAX];
    char owner[REDLOCK_OWNER_MAX + 1];
};

void receipt_write(const struct receipt *receipt, const struct nodes *nodes, struct span prefix,
                   char text[REDLOCK_RECEIPT_SIZE]);
redlock_status receipt_read(struct receipt *receipt, const char *text, const struct nodes *nodes,
                            struct span prefix, redlock_error *error);
