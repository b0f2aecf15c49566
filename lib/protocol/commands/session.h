/* The conversation on one connection: its handshake, its commands and its pings. It turns
 * commands into bytes and bytes into events, and does no I/O.
 *
 * A node can lose its keys between any two commands, so its votes count only by what it says after
 * them. A check follows them on the wire, and they are held back until that is answered. */
#pragma once

#include "protocol/commands/encode.h"
#include "protocol/server/handshake.h"

/* A check comes at the latest after the batch that makes BATCH_MAX votes. */
struct votes {
    uint32_t count;
    bool are_checked; /* a check or a health check has come after the last of them */
    struct vote {
        struct command command; /* with a reference to its topic */
        redlock_cause cause;
        uint32_t nonce; /* of the record, as it was last read before the vote */
        struct result result;
    } held[2 * BATCH_MAX];
};

enum judgement {
    VOTES_COUNT,
    VOTES_FAIL,
    VOTES_WAIT, /* the votes stay held back until a later check or ping */
};

/* None of these may close the session. */
struct session_listener {
    /* The handshake found nothing wrong. Returns false to refuse the node all the same. */
    bool (*greeted)(void *context, struct fault *fault);
    /* `error` is NULL unless the answer is one. */
    void (*answered)(void *context, const struct command *command, const struct answer *answer,
                     const struct fault *error);
    /* Whether a command that did not run, and is no cleanup, may go behind those that follow it. */
    bool (*may_resend)(void *context, const struct command *command);
    void (*offered)(void *context, struct span key);
    bool (*ponged)(void *context, struct fault *fault); /* as `greeted` */
    /* A check has brought the health up to date. */
    void (*checked)(void *context);
    /* Whether the votes that were held back count. If not, they fail with the fault. */
    enum judgement (*judge_votes)(void *context, struct fault *fault);
};

struct session {
    const struct session_listener *listener;
    void *context;
    enum purpose purpose;
    struct pipeline *pipeline; /* NULL until its owner gives it one, after the handshake */
    struct handshake handshake;
    uint32_t ping_steps;  /* a bit for each reply that is still to come, as in the handshake */
    uint32_t before_ping; /* commands to be answered ahead of them */
    uint64_t replies;
    uint64_t pongs;
    uint32_t open_checks; /* that have been sent, and not answered */
    enum { NEXT_IS_CALL, NEXT_IS_CHECK, NEXT_IS_CHECK_INFO } next_reply;
    /* Until a health check has run, no check counts: the server may have restarted behind a proxy,
     * which only its run_id shows. */
    bool has_lost_scripts;
    struct votes votes;
    struct output output;
    struct parser parser;
    char buffer[ENCODE_SIZE];
};

/* Starts the handshake. NULL without memory. */
struct session *session_open(const struct session_listener *listener, void *context,
                             const struct keyspace *keyspace, const struct login *login);
/* Votes that are held back fail with `cause`. */
void session_close(struct session *session, redlock_cause cause);

/* Returns false, with the reason, if the connection must be dropped. */
bool session_receive(struct session *session, struct span bytes, struct fault *fault);

/* Puts what it can of the pipeline into the output. */
void session_write(struct session *session, struct node_role role, struct encoded *latest);

bool session_can_ping(const struct session *session);

/* Sends a ping, a health check, or both. With neither request it only asks for a sign of life. */
void session_ping(struct session *session, const struct ping_request *ping,
                  const struct health_request *health);

/* Whether the server owes a reply. */
bool session_is_waiting(const struct session *session);
