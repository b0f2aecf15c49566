#include "protocol/session.h"

#include <stdlib.h>

#include "base/units.h"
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
    session->checks = session->open_checks = session->check_steps = session->votes.count = 0;
    session->output = (struct output){.bytes = session->buffer, .size = sizeof session->buffer};
    handshake_start(&session->handshake, &session->output, login, keyspace, is_subscriber);
    return session;
}

/* With any `failure` but REDLOCK_NODE_OK, that takes the place of each. */
static void pass_votes_on(struct session *session, redlock_cause failure) {
    struct votes *votes = &session->votes;
    for (const struct vote *vote = votes->held; vote < votes->held + votes->count; vote++) {
        const struct answer answer = {.cause = failure != REDLOCK_NODE_OK ? failure : vote->cause,
                                      .number = failure != REDLOCK_NODE_OK ? 0 : vote->number};
        session->listener->answered(session->context, &vote->command, &answer, NULL);
        topic_drop(vote->command.topic);
    }
    votes->count = 0;
}

void session_close(struct session *session, redlock_cause cause) {
    pass_votes_on(session, cause);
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

static bool take_health(struct session *session, enum handshake_step step, struct reply reply,
                        struct fault *fault) {
    const struct history *history = &session->handshake.facts.health.info.history;
    const uint64_t run_id = history->run_id;
    if (!handshake_take_health(&session->handshake, step, reply)) {
        return unexpected(fault);
    }
    /* A proxy can keep a connection while it changes the server behind it. */
    return history->run_id == run_id ||
           fault_set(fault, REDLOCK_NODE_UNREACHABLE,
                     "another server answers on its connection, or its ACL for INFO has changed");
}

static bool take_check(struct session *session, struct reply reply, struct fault *fault) {
    const struct value *value = reply.values;
    struct checked *checked = &session->checked;
    const bool is_age = (session->check_steps & CHECK_AGE) != 0;
    session->check_steps &= session->check_steps - 1;
    if (value->type == VALUE_ERROR) {
        /* The next handshake finds out what the node allows now. */
        fault_from_error(fault, value->text);
        return false;
    }
    if (value->type != (is_age ? VALUE_INTEGER : VALUE_STRING)) {
        return unexpected(fault);
    }
    if (is_age) {
        checked->age_ms =
            witness_ttl_ms(session->handshake.address->database) - later(value->integer, 0);
    } else {
        checked->history = session->handshake.facts.health.info.history;
        info_read_stats(&checked->history, value->text);
    }
    if (session->check_steps == 0) {
        const bool counts = session->listener->checked(session->context, checked, fault);
        session->open_checks--;
        pass_votes_on(session, counts ? REDLOCK_NODE_OK : fault->cause);
    }
    return true;
}

static bool take_pong(struct session *session, struct reply reply, struct fault *fault) {
    const enum handshake_step step = (enum handshake_step)__builtin_ctz(session->ping_steps);
    session->ping_steps &= session->ping_steps - 1;
    if (reply.values->type == VALUE_ERROR) {
        fault_from_error(fault, reply.values->text);
        if (fault_unfits_node(fault)) {
            return false;
        }
    } else if (step == STEP_HELLO && !handshake_take_hello(&session->handshake, reply, fault)) {
        return false;
    }
    if ((HEALTH_STEPS >> step & 1) != 0 && !take_health(session, step, reply, fault)) {
        return false;
    }
    if (session->ping_steps == 0) {
        session->pongs++;
        return session->listener->ponged(session->context, fault);
    }
    return true;
}

/* A denial does not say which key it is about, and the lock's own may be allowed. */
static void name_other_keys(const struct session *session, const struct command *command,
                            struct fault *fault) {
    const struct fault said = *fault;
    struct text text = TEXT_IN(fault->detail);
    if (operations[command->op].raises_marks && command->fence != 0) {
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

static void drop_oldest(struct session *session) {
    pipeline_shift(session->pipeline);
    session->before_ping -= session->before_ping > 0;
}

static bool take_answer(struct session *session, struct reply reply, bool awaits_check,
                        struct fault *fault) {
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
        answer.is_key_denied = error_denies_key(reply.values->text);
        error = answer.is_key_denied && operations[command->op].expects_denial ? NULL : fault;
    } else if (!operations[command->op].read(&answer)) {
        return unexpected(fault);
    } else if (answer.cause == REDLOCK_NODE_ERROR) {
        fault_set(fault, answer.cause, "its fence mark or ticket is not a number in range");
        error = fault;
    }
    /* A key that is absent means one thing if the node has lost it, and another if not. */
    if (awaits_check && (answer.cause == REDLOCK_NODE_OK || answer.cause == REDLOCK_NODE_ABSENT)) {
        assert(session->votes.count < COUNT_OF(session->votes.held));
        session->votes.held[session->votes.count++] =
            (struct vote){*command, answer.cause, answer.number};
        command->topic->references++;
    } else {
        session->listener->answered(session->context, command, &answer, error);
    }
    drop_oldest(session);
    return true;
}

/* The ACL has refused the oldest command's call, perhaps for a key that it can do without. Returns
 * whether it will be sent again. */
static bool resend(struct session *session, uint32_t batch) {
    struct command command = *pipeline_at(session->pipeline, 0);
    const struct operation *operation = &operations[command.op];
    const bool has_keys_to_spare =
        command.sending != SENT_WITH_ONE_KEY && operation->keys[1] != KEY_END;
    if ((batch == 1 && !has_keys_to_spare) ||
        !(operation->cleans_up || session->listener->may_resend(session->context, &command))) {
        return false;
    }
    command.sending = batch > 1 ? SENT_ALONE : SENT_WITH_ONE_KEY;
    command.topic->references++;
    drop_oldest(session);
    pipeline_push(session->pipeline, &command);
    topic_drop(command.topic);
    return true;
}

static void untag_reply(struct session *session) {
    for (size_t i = 0; i < session->parser.count; i++) {
        keyspace_untag(session->keyspace, &session->parser.values[i].text);
    }
}

/* A script answers each command of its batch in an array, or all of them with one value. */
static bool take_answers(struct session *session, struct reply reply, struct fault *fault) {
    const struct command *first = pipeline_at(session->pipeline, 0);
    const uint32_t batch = first->batch;
    const bool awaits_check = first->awaits_check;
    session->check_steps = session->checked.checks = first->checks;
    const bool is_script = operations[first->op].script.length > 0;
    const bool is_array = reply.values->type == VALUE_ARRAY;
    if (is_array && (!is_script || reply.values->integer != batch)) {
        return unexpected(fault);
    }
    /* Our scripts return their errors item by item, so this one is about EVAL itself. A node
     * that cannot release locks must not be asked for more. */
    const bool is_refused = is_script && reply.values->type == VALUE_ERROR;
    const bool is_key_denied = is_refused && error_denies_key(reply.values->text);
    if (is_refused && !is_key_denied) {
        fault_from_error(fault, reply.values->text);
        if (fault->cause == REDLOCK_NODE_DENIED || operations[first->op].cleans_up) {
            return false;
        }
    }
    if (operations[first->op].names_keys) {
        untag_reply(session);
    }
    struct reply item = {reply.values, 1};
    for (uint32_t i = 0; i < batch; i++) {
        item = is_array ? reply_at(item.values + item.count) : item;
        if (is_key_denied && resend(session, batch)) {
            continue;
        }
        if (!take_answer(session, item, awaits_check, fault)) {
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
        /* A cluster gives each message to all its nodes. */
        struct span message = values[3].text;
        if (keyspace_untag(session->keyspace, &message)) {
            session->listener->offered(session->context, message);
        }
        return true;
    }
    if (session->check_steps != 0) {
        return take_check(session, reply, fault);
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
    return parser_wants_more(&session->parser, result, fault);
}

void session_write(struct session *session, struct node_role role, struct encoded *latest) {
    if (session->pipeline != NULL) {
        const struct encoding encoding = {session->keyspace, role, session->checks};
        session->open_checks +=
            encode_commands(&session->output, session->pipeline, encoding, latest);
    }
}

bool session_can_ping(const struct session *session) {
    return session->handshake.steps == 0 && session->ping_steps == 0 &&
           output_room(&session->output) >= PING_SIZE_MAX;
}

void session_ping(struct session *session, const struct health_request *request) {
    struct output *output = &session->output;
    if (!session->is_subscriber) {
        OUTPUT_WORDS(output, "HELLO", "2");
        session->ping_steps |= 1U << STEP_HELLO;
    }
    OUTPUT_WORDS(output, "PING");
    session->ping_steps |= 1U << STEP_PING;
    if (!session->is_subscriber) {
        handshake_ask_health(&session->handshake, output, session->keyspace, request);
        session->ping_steps |= HEALTH_STEPS;
    }
    session->before_ping = session->pipeline != NULL ? session->pipeline->sent : 0;
}

bool session_is_waiting(const struct session *session) {
    return session->handshake.steps != 0 || session->ping_steps != 0 || session->open_checks != 0 ||
           (session->pipeline != NULL && session->pipeline->sent != 0);
}
