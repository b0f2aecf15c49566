/* The health check, at the handshake and at each ping: it reads the witness and the notes, may
 * write them, and then reads INFO. In that order, INFO shows whatever has happened to the witness.
 */
#pragma once

#include "protocol/info.h"
#include "protocol/keys.h"
#include "protocol/output.h"
#include "protocol/reply.h"

enum { HEALTH_SIZE_MAX = 8192 };

struct health_request {
    uint64_t nonce;          /* for a witness that is missing */
    uint64_t replaced_nonce; /* unless 0, that witness is replaced by the following */
    struct witness witness;
    int64_t age_ms; /* it is ignored if the nonce stays */
    bool reads_common_witness;
    bool hides_keys; /* the ACL denies one of them, so none is declared */

    uint32_t list_size; /* unless 0, our node list is noted */
    uint32_t list_digest;
    uint32_t list_confirmed;
    int64_t clock_ms; /* the node's, as far as we know it */

    bool offers_to_copy; /* the fence marks */
};

/* A node list that is in use. */
struct list_note {
    uint32_t digest;
    uint32_t size;
    uint32_t confirmed; /* nodes that were known to have the note; 0 until its first grant */
    int64_t noted_ms;   /* on the node's clock; 0 if it has been forgotten */
};

struct health {
    bool has_witness; /* false where the ACL denies it */
    struct witness witness;
    int64_t age_ms;
    struct witness common_witness; /* that of clients with no prefix */
    char promotion_note[128];      /* as release 1.1 leaves it, or "" */
    uint32_t list_count;
    struct list_note lists[LISTS_MAX];
    bool is_copier; /* it needs fence marks, and we are to copy them */
    struct info info;
};

void health_ask(struct output *output, const struct keyspace *keyspace, uint32_t database,
                const struct health_request *request);

/* Takes the script's reply, which comes first. False if it has the wrong shape. */
bool health_read(struct health *health, uint32_t database, struct reply reply);

/* When release 1.1 noted this server's latest promotion, on the server's clock; or 0. */
int64_t health_promoted_ms(const struct health *health);
