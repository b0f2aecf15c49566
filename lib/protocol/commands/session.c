#include "protocol/commands/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "protocol/wire/errors.h"

struct session *session_open(const struct session_listener *listener, void *context,
                             const struct keyspace *keyspace, const struct login *login) {
    /* Not zeroed: most of its buffers' pages are never touched. */
    struct session *session = malloc(sizeof *session);
    if (session == NULL || !parser_open(&session->parser)) {
        free(session);
        return NULL;
    }
    session->listener = listener;
    session->context = context;
    session->purpose = login->purpose;
    session->pipeline = NULL;
    session->ping_steps = session->before_ping = 0;
    session->replies = session->pongs = 0;
    session->open_checks = session->votes.count = 0;
    session->next_reply = NEXT_IS_CALL;
    session->has_lost_scripts = session->votes.are_checked = false;
    session->output = (struct output){.bytes = session->buffer, .size = sizeof session->buffer};
    handshake_start(&session->handshake, &session->output, login, keyspace);
    return session;
}

/* A plain command writes none, and may have taken an evicted key for free. Nor does a script that
 * runs before the record is written, which only a guard makes up for. */
static bool lacks_copy(const struct vote *vote, const struct health *health) {
    const struct record *record = &health->record;
    const bool is_dated_back = record->nonce != vote->nonce && record->born_ms < record->written_ms;
    return health->keeps_copies && (!vote->command.is_copying || is_dated_back);
}

/* Passes on the oldest. With any `failure` but REDLOCK_NODE_OK, that takes the place of each. */
static void pass_votes_on(struct session *session, uint32_t count, redlock_cause failure) {
    struct votes *votes = &session->votes;
    for (const struct vote *vote = votes->held; vote < votes->held + count; vote++) {
        struct answer answer = {.cause = vote->cause, .result = vote->result};
        if (failure != REDLOCK_NODE_OK) {
            answer = (struct answer){.cause = failure};
        } else if (lacks_copy(vote, &session->handshake.facts.health)) {
            answer = (struct answer){.cause = REDLOCK_NODE_RESTARTED};
        }
        session->listener->answered(session->context, &vote->command, &answer, NULL);
        topic_drop(vote->command.topic);
    }
    votes->count -= count;
    memmove(votes->held, votes->held + count, votes->count * sizeof *votes->held);
}

static uint32_t count_leading_heals(const struct votes *votes) {
    uint32_t count = 0;
    while (count < votes->count && (votes->held[count].command.op == OP_HEAL ||
                                    votes->held[count].command.op == OP_SHARE_HEAL)) {
        count++;
    }
    return count;
}

static void count_votes(struct session *session) {
    struct fault fault;
    /* A heal gives no validity, so it does not wait for a confirmation that could make it late. */
    const uint32_t heals = count_leading_heals(&session->votes);
    if (heals > 0) {
        pass_votes_on(session, heals, REDLOCK_NODE_OK);
    }
    const enum judgement judgement = session->votes.count > 0
                                         ? session->listener->judge_votes(session->context, &fault)
                                         : VOTES_WAIT;
    if (judgement != VOTES_WAIT) {
        pass_votes_on(session, session->votes.count,
                      judgement == VOTES_COUNT ? REDLOCK_NODE_OK : fault.cause);
    }
}

void session_close(struct session *session, redlock_cause cause) {
    pass_votes_on(session, session->votes.count, cause);
    parser_close(&session->parser);
    free(session);
}

static bool unexpected(struct fault *fault) {
    return fault_set(fault, REDLOCK_NODE_PROTOCOL, "it sent a reply that does not fit the command");
}

static bool take_greeting(struct session *session, struct reply reply, struct fault *fault) {
    struct handshake *handshake = &session->handshake;
    handshake_take(handshake, reply);
    /* A replica is heard out, for what it says of itself, and so is the answer to HELLO. */
    const redlock_cause cause = handshake->fault.cause;
    const bool hear_out = cause == REDLOCK_NODE_OK || cause == REDLOCK_NODE_REPLICA ||
                          (cause == REDLOCK_NODE_AUTH && (handshake->steps >> STEP_HELLO & 1) != 0);
    if (handshake->steps != 0 && hear_out) {
        return true;
    }
    *fault = handshake->fault;
    return cause == REDLOCK_NODE_OK && session->listener->greeted(session->context, fault);
}

static bool has_changed(struct fault *fault) {
    return fault_set(fault, REDLOCK_NODE_UNREACHABLE,
                     "another server answers on its connection, or its ACL for INFO has changed");
}

static void lose_scripts(struct session *session) {
    script_cache_clear(&session->handshake.caller.scripts);
    session->has_lost_scripts = true;
}

static bool read_check(struct session *session, struct reply reply, struct fault *fault) {
    struct health *health = &session->handshake.facts.health;
    const struct value *value = reply.values;
    bool lacks_info = false;
    if (value->type == VALUE_ERROR && error_lacks_script(value->text)) {
        lose_scripts(session);
        return true;
    }
    if (value->type == VALUE_ERROR) {
        /* The next handshake finds out what the node allows now. */
        fault_from_error(fault, value->text);
        return false;
    }
    if (session->next_reply == NEXT_IS_CHECK_INFO) {
        info_read(&health->info, value->text);
        return value->type == VALUE_STRING || unexpected(fault);
    }
    return health_read_check(health, reply, &lacks_info) ? !lacks_info || has_changed(fault)
                                                         : unexpected(fault);
}

static bool take_check(struct session *session, struct reply reply, struct fault *fault) {
    const struct handshake *handshake = &session->handshake;
    if (!read_check(session, reply, fault)) {
        return false;
    }
    if (session->next_reply == NEXT_IS_CHECK && handshake->caller.info_source == INFO_APART &&
        handshake->facts.health.info.is_shown) {
        session->next_reply = NEXT_IS_CHECK_INFO;
        return true;
    }
    session->next_reply = NEXT_IS_CALL;
    if (!session->has_lost_scripts) {
        session->listener->checked(session->context);
        session->votes.are_checked = true;
        count_votes(session);
    }
    session->open_checks--;
    return true;
}

static bool take_pong(struct session *session, struct reply reply, struct fault *fault) {
    struct handshake *handshake = &session->handshake;
    const struct info *info = &handshake->facts.health.info;
    const enum handshake_step step = (enum handshake_step)__builtin_ctz(session->ping_steps);
    const struct info before = *info;
    const enum info_source source = handshake->caller.info_source;
    session->ping_steps &= session->ping_steps - 1;
    if (!handshake_take_step(handshake, step, reply, fault)) {
        return false;
    }
    /* A proxy can keep a connection while it changes the server behind it. */
    if (session->pipeline != NULL &&
        (info->hashed_run_id != before.hashed_run_id || info->is_shown != before.is_shown ||
         handshake->caller.info_source != source)) {
        return has_changed(fault);
    }
    if (step == STEP_HEALTH || handshake->must_ask_again) {
        session->has_lost_scripts = handshake->must_ask_again;
        session->votes.are_checked |= !handshake->must_ask_again;
    }
    if (session->ping_steps != 0) {
        return true;
    }
    if (info->is_replica) {
        return fault_set(fault, REDLOCK_NODE_REPLICA, "it has become a READONLY replica");
    }
    session->pongs++;
    if (!session->listener->ponged(session->context, fault)) {
        return false;
    }
    if (session->votes.are_checked && !handshake->must_ask_again) {
        count_votes(session);
    }
    return true;
}

/* A denial does not say which key it is about, and the lock's own may be allowed. */
static void name_other_keys(const struct command *command, struct fault *fault) {
    const struct fault said = *fault;
    struct text text = TEXT_IN(fault->detail);
    if (command->topic->is_reader) {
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

static bool take_answer(struct session *session, struct reply reply, bool is_copying,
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
            name_other_keys(command, fault);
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
    if (operations[command->op].votes &&
        (answer.cause == REDLOCK_NODE_OK || answer.cause == REDLOCK_NODE_ABSENT)) {
        if (session->votes.count == COUNT_OF(session->votes.held)) {
            /* They have been held back for long. */
            pass_votes_on(session, session->votes.count, REDLOCK_NODE_SLOW);
        }
        struct vote *vote = &session->votes.held[session->votes.count++];
        *vote = (struct vote){*command, answer.cause, session->handshake.facts.health.record.nonce,
                              answer.result};
        vote->command.is_copying = is_copying;
        session->votes.are_checked = false;
        command->topic->references++;
    } else {
        session->listener->answered(session->context, command, &answer, error);
    }
    drop_oldest(session);
    return true;
}

/* Puts the oldest command, which did not run, behind the others. False if it is not to go again. */
static bool resend(struct session *session, enum sending sending) {
    struct command command = *pipeline_at(session->pipeline, 0);
    if (!operations[command.op].cleans_up && command.op != OP_NOTE_TTL &&
        !session->listener->may_resend(session->context, &command)) {
        return false;
    }
    command.sending = sending;
    command.topic->references++;
    drop_oldest(session);
    pipeline_push(session->pipeline, &command);
    topic_drop(command.topic);
    return true;
}

/* The ACL has refused the oldest command's call, perhaps for a key that it can do without. */
static bool resend_with_fewer_keys(struct session *session, uint32_t batch) {
    const struct command *command = pipeline_at(session->pipeline, 0);
    const bool has_keys_to_spare =
        command->sending != SENT_WITH_ONE_KEY && operations[command->op].keys[1] != KEY_END;
    return batch > 1 ? resend(session, SENT_ALONE)
                     : has_keys_to_spare && resend(session, SENT_WITH_ONE_KEY);
}

/* The server has forgotten the script of a call. */
static void resend_batch(struct session *session, uint32_t batch) {
    lose_scripts(session);
    for (uint32_t i = 0; i < batch; i++) {
        const struct command *command = pipeline_at(session->pipeline, 0);
        if (!resend(session, command->sending)) {
            const struct answer answer = {.cause = REDLOCK_NODE_SLOW};
            session->listener->answered(session->context, command, &answer, NULL);
            drop_oldest(session);
        }
    }
}

static void untag_reply(struct session *session) {
    for (size_t i = 0; i < session->parser.count; i++) {
        keyspace_untag(session->handshake.caller.keyspace, &session->parser.values[i].text);
    }
}

/* A script answers each command of its batch in an array, or all of them with one value. */
static bool take_answers(struct session *session, struct reply reply, struct fault *fault) {
    const struct command *first = pipeline_at(session->pipeline, 0);
    const uint32_t batch = first->followers + 1U;
    const bool is_copying = first->is_copying;
    const bool is_script = command_is_script(first);
    session->next_reply = first->is_checked ? NEXT_IS_CHECK : NEXT_IS_CALL;
    const bool is_array = reply.values->type == VALUE_ARRAY;
    if (is_array && (!is_script || reply.values->integer != batch)) {
        return unexpected(fault);
    }
    /* Our scripts return their errors item by item, so this one is about EVAL itself. A node
     * that cannot release locks must not be asked for more. */
    const bool is_refused = is_script && reply.values->type == VALUE_ERROR;
    const bool is_key_denied = is_refused && error_denies_key(reply.values->text);
    if (is_refused && error_lacks_script(reply.values->text)) {
        resend_batch(session, batch);
        return true;
    }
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
        if (is_key_denied && resend_with_fewer_keys(session, batch)) {
            continue;
        }
        if (!take_answer(session, item, is_copying, fault)) {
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
    if (session->purpose == FOR_OFFERS && reply.count == 4 && span_is(values[1].text, "message")) {
        /* A cluster gives each message to all its nodes. */
        struct span message = values[3].text;
        if (keyspace_untag(session->handshake.caller.keyspace, &message)) {
            session->listener->offered(session->context, message);
        }
        return true;
    }
    if (session->next_reply != NEXT_IS_CALL) {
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
    struct handshake *handshake = &session->handshake;
    const struct health *health = &handshake->facts.health;
    if (session->pipeline != NULL && session->pipeline->sent < session->pipeline->count) {
        struct encoding encoding = {.caller = handshake->caller,
                                    .role = role,
                                    .keeps_copies = health->keeps_copies,
                                    .shows_info = health->info.is_shown};
        session->open_checks +=
            encode_commands(&session->output, session->pipeline, &encoding, latest);
        handshake->caller = encoding.caller;
    }
}

bool session_can_ping(const struct session *session) {
    return session->handshake.steps == 0 && session->ping_steps == 0 &&
           output_room(&session->output) >= PING_SIZE_MAX + HEALTH_SIZE_MAX;
}

void session_ping(struct session *session, const struct ping_request *ping,
                  const struct health_request *health) {
    struct output *output = &session->output;
    session->handshake.facts.health.address_age_ms = NEVER;
    session->handshake.facts.health.must_ask_address = false;
    if (ping != NULL) {
        session->ping_steps |= handshake_ask_ping(&session->handshake, output, ping);
    }
    if (health != NULL) {
        session->ping_steps |= handshake_ask_health(&session->handshake, output, health);
    }
    if (session->ping_steps == 0) {
        OUTPUT_WORDS(output, "PING");
        session->ping_steps = 1U << STEP_PING;
    }
    session->before_ping = session->pipeline != NULL ? session->pipeline->sent : 0;
}

bool session_is_waiting(const struct session *session) {
    return session->handshake.steps != 0 || session->ping_steps != 0 || session->open_checks != 0 ||
           (session->pipeline != NULL && session->pipeline->sent != 0);
}
