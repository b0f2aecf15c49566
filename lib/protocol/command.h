/* What the lock core asks of a node and what it hears back, in no wire format. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum op {
    OP_SET,        /* take a free key */
    OP_SET_FENCED, /* the same, and raise the fence mark to `number` */
    OP_CLAIM,      /* join the queue, and take the key as above if it is our turn */
    OP_RAISE,      /* raise the fence mark to `number` where the token still stands */
    OP_EXTEND,
    OP_HEAL, /* put a held lock's key and fence mark back */
    OP_RELEASE,
    OP_TICKET, /* read the queue's highest ticket */
    OP_LEAVE,  /* leave the queue */
    OP_INSPECT,
    OP_SWEEP, /* scan one page from the cursor `number` */
};

/* What a command is about. It is the first member of a lock or a survey, and it keeps that
 * allocation alive for as long as any node still has to answer for it. */
struct subject {
    uint32_t references;
    struct span key;
    uint64_t waiter;      /* the serial that names it in a queue */
    uint64_t ticket;      /* its place there, or 0 before it has one */
    uint64_t last_ticket; /* the highest ticket of this client's waiters for the key */
};

struct command {
    struct subject *subject;
    uint64_t token; /* a serial, which the client's random id completes on the wire */
    uint64_t number;
    uint32_t ttl_ms;
    uint32_t round; /* the round that wants the answer, or 0 for none */
    enum op op;
    uint32_t batch; /* on the first command of a call: how many share that call */
};

/* The number of a yes is the highest ticket, or the old fence mark, for which 0 may stand if it
 * was below the proposal. That of a no to a claim is the key's time left in ms, or 0 if unknown. */
struct answer {
    redlock_cause cause; /* REDLOCK_NODE_OK is a yes; TAKEN and ABSENT are a no */
    uint64_t number;
};
