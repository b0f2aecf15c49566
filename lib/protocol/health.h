/* What a server says of its past and its clock, at the handshake and at each ping. */
#pragma once

#include "protocol/keys.h"
#include "protocol/output.h"
#include "protocol/reply.h"

enum { RUN_ID_SIZE = 41, HEALTH_SIZE_MAX = 8192 };

struct health {
    char run_id[RUN_ID_SIZE];
    int64_t clock_ms;    /* or 0 if it does not say */
    int64_t promoted_ms; /* how long ago, at least; or a negated PROMOTION_ constant */
    /* At the handshake only: */
    bool has_marks;
    bool lacks_append_only_file;
};

void health_ask(struct output *output, const struct keyspace *keyspace, bool is_handshake);

/* False if it has the wrong shape. */
bool health_read(struct health *health, struct reply reply);
