#include "protocol/session.h"

#include <stdlib.h>

#include "protocol/encode.h"
#include "protocol/errors.h"

enum { PING_SIZE_MAX = 64 + HEALTH_SIZE_MAX };

struct session *session_open(const struct session_listener *listener, void *context,
                             const struct keyspace *keyspace, const struct login *login,
                             bool is_subscriber) {
    /* Not zeroed: most of its buffers' pages are never touched. */
    struct session *session = malloc(sizeof *session);
    if (session == NULL || !parser_open(&session->parser)) {
        free(session);
        return NULL;
    }
    session->listener = listener;
    session->context = context;
    session->keyspace = keyspace;
    session->is_subscriber = is_subscriber;
    session->pipeline = NULL;
    session->ping_steps = session->before_ping = 0;
    session->replies = session->pongs = 0;
    session->output.sent = session->output.length = 0;
    handshake_start(&session->handshake, &session->output, login, keyspace, is_subscriber);
    return session;
}

void session_close(struct session *session) {
    parser_close(&session->parser);
    free(session);
}

static bool unexpected(struct fault *fault) {
    return fault_set(fault, REDLOCK_NODE_PROTOCOL, "it sent a reply that does not fit the command");
}

static bool take_greeting(struct session *session, struct reply reply, struct fault *fault) {
    struct handshake *handshake = &session->handshake;
    handshake_take(handshake, reply);
    /* A replica is heard out, for what it says of itself. */
    const redlock_cause cause = handshake->fault.cause;
    const bool hear_out = cause == REDLOCK_NODE_OK || cause == REDLOCK_NODE_REPLICA;
    if (handshake->steps != 0 && hear_out) {
        return true;
    }
    *fault = handshake->fault;
    return cause == REDLOCK_NODE_OK && session->listener->greeted(session->context, fault);
}

static bool take_health(struct session *session, struct reply reply, struct fault *fault) {
    const char *run_id = session->health.run_id;
    if (!health_read(&session->health, reply)) {
        return unexpected(fault);
    }
    /* A proxy can keep a connection while it changes the server behind it. */
    return strcmp(run_id, session->handshake.facts.run_id) == 0 || run_id[0] == '\0' ||
           fault_set(fault, REDLOCK_NODE_UNREACHABLE, "another server answers on its connection");
}

static bool take_pong(struct session *session, struct reply reply, struct fault *fault) {
    struct server_facts *facts = &session->handshake.facts;
    const enum handshake_step step = (enum handshake_step)__builtin_ctz(session->ping_steps);
    session->ping_steps &= session->ping_steps - 1;
    if (reply.values->type == VALUE_ERROR) {
        fault_from_error(fault, reply.values->text);
        if (fault_unfits_node(fault)) {
            return false;
        }
    } else if (step == STEP_HELLO ? !hello_shows_primary(reply, facts, fault)
                                  : step == STEP_HEALTH && !take_health(session, reply, fault)) {
        return false;
    }
    if (session->ping_steps == 0) {
        session->pongs++;
        session->listener->ponged(session->context);
    }
    return true;
}

/* A denial inside a script does not say which key it is about, and the lock's own may be allowed.
 */
static void name_other_keys(const struct session *session, const struct command *command,
                            struct fault *fault) {
    const struct fault said = *fault;
    struct text text = TEXT_IN(fault->detail);
    if (operations[command->op].head[0] == FIELD_MARKS_KEY && command->number != 0) {
        text_add(&text, "a fenced lock also needs HMGET and HSET on the key ");
        text_add_escaped(&text, span_of(session->keyspace->marks_key));
        text_add(&text, ": ");
    } else if (command->topic->is_reader) {
        text_add(&text, "a shared lock also needs the keys NAME:redlock:*: ");
    } else if (span_ends_with(command->topic->key, STATE_SUFFIX)) {
        text_add(&text, "a semaphore needs the keys NAME#*: ");
    }
    text_add(&text, "%s", said.detail);
}

static bool take_answer(struct session *session, struct reply reply, struct fault *fault) {
    const struct command *command = pipeline_at(session->pipeline, 0);
    struct answer answer = {.cause = REDLOCK_NODE_OK, .reply = reply};
    const struct fault *error = NULL;
    if (reply.values->type == VALUE_ERROR) {
        fault_from_error(fault, reply.values->text);
        /* The command stays, so that a cleanup is sent again once the node is fit. */
        if (fault_unfits_node(fault) ||
            (operations[command->op].cleans_up && error_will_pass(reply.values->text))) {
            return false;
        }
        if (fault->cause == REDLOCK_NODE_DENIED) {
            name_other_keys(session, command, fault);
        }
        answer.cause = fault->cause;
        error = fault;
    } else if (!operations[command->op].read(&answer)) {
        return unexpected(fault);
    } else if (answer.cause == REDLOCK_NODE_ERROR) {
        fault_set(fault, answer.cause, "its fence mark or ticket is not a number in range");
        error = fault;
    }
    session->listener->answered(session->context, command, &answer, error);
    pipeline_shift(session->pipeline);
    session->before_ping -= session->before_ping > 0;
    return true;
}

/* A script answers each command of its batch in an array, or all of them with one value. */
static bool take_answers(struct session *session, struct reply reply, struct fault *fault) {
    const struct command *first = pipeline_at(session->pipeline, 0);
    const uint32_t batch = first->batch;
    const bool is_script = operations[first->op].script.length > 0;
    const bool is_array = reply.values->type == VALUE_ARRAY;
    if (is_array && (!is_script || reply.values->integer != batch)) {
        return unexpected(fault);
    }
    /* Our scripts return their errors item by item, so this one is about EVAL itself. A node
     * that cannot release locks must not be asked for more. */
    if (is_script && reply.values->type == VALUE_ERROR) {
        fault_from_error(fault, reply.values->text);
        if (fault->cause == REDLOCK_NODE_DENIED || operations[first->op].cleans_up) {
            return false;
        }
    }
    struct reply item = {reply.values, 1};
    for (uint32_t i = 0; i < batch; i++) {
        item = is_array ? reply_at(item.values + item.count) : item;
        if (!take_answer(session, item, fault)) {
            return false;
        }
    }
    return true;
}

static bool take_reply(struct session *session, struct reply reply, struct fault *fault) {
    const struct value *values = reply.values;
    session->replies++;
    if (session->handshake.steps != 0) {
        return take_greeting(session, reply, fault);
    }
    if (session->is_subscriber && reply.count == 4 && span_is(values[1].text, "message")) {
        session->listener->offered(session->context, values[3].text);
        return true;
    }
    if (session->ping_steps > 0 && session->before_ping == 0) {
        return take_pong(session, reply, fault);
    }
    if (session->pipeline != NULL && session->pipeline->sent > 0) {
        return take_answers(session, reply, fault);
    }
    if (values->type == VALUE_ERROR) {
        fault_from_error(fault, values->text);
        return false;
    }
    return fault_set(fault, REDLOCK_NODE_PROTOCOL, "it sent a reply that nothing asked for");
}

bool session_receive(struct session *session, struct span bytes, struct fault *fault) {
    struct reply reply;
    enum parse_result result = parser_feed(&session->parser, bytes) ? PARSE_REPLY : PARSE_NO_MEMORY;
    while (result == PARSE_REPLY) {
        result = parser_next(&session->parser, &reply);
        if (result == PARSE_REPLY && !take_reply(session, reply, fault)) {
            return false;
        }
    }
    if (result == PARSE_BAD) {
        return fault_set(fault, REDLOCK_NODE_PROTOCOL, "it sent %s", session->parser.problem);
    }
    return result == PARSE_MORE || fault_set(fault, REDLOCK_NODE_NO_MEMORY, "no memory to read");
}

struct span session_output(struct session *session, bool listening) {
    struct output *output = &session->output;
    if (session->pipeline != NULL) {
        encode_commands(output, session->pipeline, session->keyspace, listening);
    }
    return (struct span){output->bytes + output->sent, output->length - output->sent};
}

void session_sent(struct session *session, size_t length) {
    struct output *output = &session->output;
    output->sent += length;
    if (output->sent == output->length) {
        output->sent = output->length = 0;
    }
}

bool session_ping(struct session *session) {
    struct output *output = &session->output;
    if (session->handshake.steps != 0 || session->ping_steps != 0 ||
        output_room(output) < PING_SIZE_MAX) {
        return false;
    }
    const struct server_facts *facts = &session->handshake.facts;
    session->health = (struct health){.promoted_ms = -PROMOTION_NONE};
    if (!session->is_subscriber) {
        OUTPUT_WORDS(output, "HELLO", "2");
        session->ping_steps |= 1U << STEP_HELLO;
    }
    OUTPUT_WORDS(output, "PING");
    session->ping_steps |= 1U << STEP_PING;
    if (facts->uptime_s >= 0) {
        health_ask(output, session->keyspace, false);
        session->ping_steps |= 1U << STEP_HEALTH;
    }
    session->before_ping = session->pipeline != NULL ? session->pipeline->sent : 0;
    return true;
}

bool session_is_waiting(const struct session *session) {
    return session->handshake.steps != 0 || session->ping_steps != 0 ||
           (session->pipeline != NULL && session->pipeline->sent != 0);
}
