#include "protocol/commands/operations.h"

#include "protocol/format/keys.h"
#include "scripts.h"

/* A sorted set's scores are doubles. */
static const uint64_t ticket_max = UINT64_C(1) << 52;

static bool read_set(struct answer *answer) {
    const struct value *value = answer->reply.values;
    answer->cause = value->type == VALUE_NIL ? REDLOCK_NODE_TAKEN : REDLOCK_NODE_OK;
    return value->type == VALUE_NIL || (value->type == VALUE_STATUS && span_is(value->text, "OK"));
}

static bool read_flag(struct answer *answer) {
    const struct value *value = answer->reply.values;
    answer->cause = value->integer == 1 ? REDLOCK_NODE_OK : REDLOCK_NODE_ABSENT;
    return value->type == VALUE_INTEGER && (value->integer == 0 || value->integer == 1);
}

static bool read_number(struct answer *answer, const struct value *value, uint64_t most,
                        uint64_t *number) {
    if (!span_to_number(value->text, most, number)) {
        answer->cause = REDLOCK_NODE_ERROR;
    }
    return value->type == VALUE_STRING;
}

static bool read_highest_ticket(struct answer *answer, const struct value *value) {
    answer->result.kind = RESULT_TICKET;
    return read_number(answer, value, ticket_max, &answer->result.ticket.highest);
}

static bool read_ticket(struct answer *answer) {
    return read_highest_ticket(answer, answer->reply.values);
}

static bool read_whose(struct answer *answer) {
    const struct value *values = answer->reply.values;
    if (answer->reply.count != 4 || values[1].type != VALUE_INTEGER ||
        values[2].type != VALUE_INTEGER) {
        return false;
    }
    answer->digest = (uint32_t)values[1].integer;
    answer->left_ms = values[2].integer > 0 ? (uint64_t)values[2].integer : 0;
    return read_highest_ticket(answer, &values[3]);
}

static bool read_refuser(struct answer *answer) {
    const bool is_sound = read_whose(answer);
    answer->result = (struct result){RESULT_REFUSER, .refuser.digest = answer->digest};
    return is_sound;
}

static bool read_extension(struct answer *answer) {
    const struct value *value = answer->reply.values;
    if (value->integer != EXTENSION_SEALED && value->integer != EXTENSION_HEALED) {
        return read_flag(answer);
    }
    answer->cause = REDLOCK_NODE_ABSENT;
    answer->result = (struct result){RESULT_EXTENSION, .extension.code = (uint64_t)value->integer};
    return value->type == VALUE_INTEGER;
}

/* The text that follows what a node says of a waiter's place. */
static struct span read_place(struct answer *answer, struct span text) {
    answer->is_far_back = span_starts_with(text, FAR_CODE);
    answer->is_unqueued = span_starts_with(text, ABSENT_CODE);
    answer->is_new_queue = span_starts_with(text, NEW_QUEUE_CODE);
    const size_t skipped = answer->is_far_back || answer->is_unqueued || answer->is_new_queue;
    return (struct span){text.bytes + skipped, text.length - skipped};
}

/* 0 may stand for a mark that was below the proposal. */
static bool read_grant(struct answer *answer) {
    const struct value *value = answer->reply.values;
    struct span refusal = read_place(answer, value->text);
    if (value->type == VALUE_STRING && span_take_numbers(&refusal, &answer->left_ms, 1)) {
        answer->text = refusal;
    } else if (value->type != VALUE_INTEGER) {
        answer->result.kind = RESULT_GRANT;
        return read_number(answer, value, MARK_MAX, &answer->result.grant.mark);
    }
    answer->cause = REDLOCK_NODE_TAKEN;
    return value->integer == 0;
}

/* Messages of offers follow the codes. */
static bool read_vacancies(struct answer *answer) {
    if (!reply_is_flat_array(answer->reply) || answer->reply.count < 3) {
        return false;
    }
    read_place(answer, answer->reply.values[1].text);
    answer->text = answer->reply.values[2].text;
    return true;
}

static bool read_text(struct answer *answer) {
    answer->text = answer->reply.values->text;
    return answer->reply.values->type == VALUE_STRING || answer->reply.values->type == VALUE_NIL;
}

static bool read_value(struct answer *answer) {
    const struct value *values = answer->reply.values;
    if (answer->reply.count != 3) {
        return read_text(answer);
    }
    answer->text = values[1].text;
    answer->left_ms = values[2].integer > 0 ? (uint64_t)values[2].integer : 0;
    return values[1].type == VALUE_STRING && values[2].type == VALUE_INTEGER;
}

static bool read_inspection(struct answer *answer) {
    const struct value *values = answer->reply.values + 1;
    if (answer->reply.count != 1 + INSPECTED_FIELDS) {
        return false;
    }
    for (size_t i = 0; i < INSPECTED_FIELDS; i++) {
        const bool is_text = i >= INSPECTED_TOKEN;
        if (values[i].type != (is_text ? VALUE_STRING : VALUE_INTEGER) || values[i].integer < 0) {
            return false;
        }
    }
    return values[INSPECTED_STATE].integer < REDLOCK_KEY_UNKNOWN &&
           values[INSPECTED_VERDICT].integer < REDLOCK_VERDICT_CONTENDED;
}

/* A yes if the key is sealed now, with the time that it had left. */
static bool read_seal(struct answer *answer) {
    const bool was_sealed = answer->reply.count == 2;
    const struct value *value = &answer->reply.values[was_sealed ? 1 : 0];
    answer->result = (struct result){RESULT_SEAL, .seal.was_there = was_sealed};
    answer->cause = value->integer >= 0    ? REDLOCK_NODE_OK
                    : value->integer == -1 ? REDLOCK_NODE_TAKEN
                                           : REDLOCK_NODE_ABSENT;
    answer->left_ms = value->integer > 0 ? (uint64_t)value->integer : 0;
    return value->type == VALUE_INTEGER;
}

/* The text has the first waiters. */
static bool read_queue(struct answer *answer) {
    answer->text = answer->reply.values->text;
    answer->result.kind = RESULT_QUEUE;
    return span_take_numbers(&answer->text, &answer->result.queue.waiter_count, 1);
}

/* For a yes, the text has the records. */
static bool read_roster(struct answer *answer) {
    const struct value *value = answer->reply.values;
    if (value->type != VALUE_INTEGER) {
        answer->text = value->text;
        answer->result.kind = RESULT_ROSTER;
        return span_take_numbers(&answer->text, &answer->result.roster.version, 1);
    }
    answer->cause = REDLOCK_NODE_TAKEN;
    answer->result =
        (struct result){RESULT_MISFIT, .misfit.partition_count = (uint64_t)value->integer};
    return value->integer >= 0;
}

static bool read_page(struct answer *answer) {
    answer->result.kind = RESULT_PAGE;
    return reply_is_flat_array(answer->reply) && answer->reply.count >= 2 &&
           span_to_number(answer->reply.values[1].text, UINT64_MAX, &answer->result.page.cursor);
}

#define LEAVES_TOKEN .leaves = {[RESIDUE_TOKEN] = true}
#define LEAVES_WAITER .leaves = {[RESIDUE_WAITER] = true}
#define LEAVES_BOTH .leaves = {[RESIDUE_TOKEN] = true, [RESIDUE_WAITER] = true}

/* clang-format off */
const struct operation operations[] = {
    [OP_SET]     = {.copying_script = SCRIPT(SET_COPYING), .read = read_set, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN}, .item = {FIELD_TOKEN, FIELD_TTL_MS}},
    [OP_FENCED]  = {LOCK_SCRIPT(FENCED), .read = read_grant, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN}, .raises_marks = true, .head = {FIELD_LOWEST_FENCE, FIELD_HIGHEST_FENCE},
                    .item = {FIELD_TOKEN, FIELD_TTL_MS, FIELD_BUCKET}},
    [OP_TAKE]    = {LOCK_SCRIPT(TAKE), .read = read_grant, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN, KEY_STATE}, .raises_marks = true,
                    .item = {FIELD_VALUE, FIELD_TTL_MS, FIELD_BUCKET, FIELD_FENCE}},
    [OP_CLAIM]   = {LOCK_SCRIPT(CLAIM), .read = read_grant, .votes = true, LEAVES_BOTH, .batch_max = 64,
                    .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE}, .raises_marks = true,
                    .item = {FIELD_VALUE, FIELD_TTL_MS, FIELD_BUCKET, FIELD_FENCE,
                             FIELD_WAITER, FIELD_TICKET, FIELD_LAST_TICKET, FIELD_CLAIM}},
    [OP_RAISE]   = {LOCK_SCRIPT(RAISE), .read = read_flag, .votes = true,
                    .keys = {KEY_OWN}, .raises_marks = true, .item = {FIELD_VALUE, FIELD_BUCKET, FIELD_FENCE}},
    [OP_EXTEND]  = {LOCK_SCRIPT(EXTEND), .read = read_extension, .votes = true,
                    .keys = {KEY_OWN}, .item = {FIELD_TOKEN, FIELD_TTL_MS}},
    [OP_RELABEL] = {LOCK_SCRIPT(RELABEL), .read = read_extension, .votes = true,
                    .keys = {KEY_OWN}, .item = {FIELD_VALUE, FIELD_TTL_MS}},
    [OP_HEAL]    = {LOCK_SCRIPT(HEAL), .read = read_flag, .votes = true, LEAVES_BOTH,
                    .keys = {KEY_OWN, KEY_QUEUE}, .raises_marks = true, .needs_ledger = true,
                    .item = {FIELD_VALUE, FIELD_TTL_MS, FIELD_BUCKET, FIELD_FENCE, FIELD_WAITER,
                             FIELD_NONCE, FIELD_WINDOW_MS}},
    [OP_RELEASE] = {.script = SCRIPT(RELEASE), .copying_script = SCRIPT(RELEASE_COPYING),
                    .read = read_flag, .cleans_up = true,
                    .keys = {KEY_OWN, KEY_QUEUE}, .head = {FIELD_TOKENS}},
    [OP_REST]    = {LOCK_SCRIPT(REST), .read = read_flag, .cleans_up = true,
                    .keys = {KEY_OWN, KEY_QUEUE, KEY_LINE_QUEUE},
                    .item = {FIELD_TOKEN, FIELD_TTL_MS, FIELD_LINE, FIELD_IS_USHER}},
    [OP_FIND]    = {LOCK_SCRIPT(SWAP), .read = read_extension, .votes = true,
                    .keys = {KEY_OWN}, .item = {FIELD_NEXT_TOKEN, FIELD_TTL_MS, FIELD_OLD_TOKEN, FIELD_NEXT_TOKEN}},
    [OP_SAVE]    = {LOCK_SCRIPT(SAVE), .read = read_extension, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN}, .raises_marks = true,
                    .item = {FIELD_KEPT_TOKEN, FIELD_TTL_MS, FIELD_OLD_TOKEN, FIELD_NEXT_TOKEN,
                             FIELD_VALUE, FIELD_BUCKET, FIELD_FENCE}},
    /* An adoption has one token, and goes on before its slower nodes have taken that. */
    [OP_ADOPT]   = {LOCK_SCRIPT(SWAP), .read = read_extension, .votes = true, LEAVES_TOKEN, .outlasts_round = true,
                    .keys = {KEY_OWN}, .item = {FIELD_TOKEN, FIELD_TTL_MS, FIELD_OLD_TOKEN, FIELD_NEXT_TOKEN}},
    [OP_UNDO_ADOPT] = {LOCK_SCRIPT(SWAP), .read = read_extension, .cleans_up = true,
                       .keys = {KEY_OWN}, .item = {FIELD_NEXT_TOKEN, FIELD_TTL_MS, FIELD_TOKEN, FIELD_TOKEN}},
    [OP_NOTE_TTL] = {.script = SCRIPT(NOTE_TTL), .read = read_flag, .keys = {KEY_LEDGER}, .item = {FIELD_TTL_MS}},
    [OP_TICKET]  = {.script = SCRIPT(TICKET), .read = read_ticket, .keys = {KEY_LINE_QUEUE}, .item = {FIELD_RESERVES_TICKET}},
    [OP_LEAVE]   = {LOCK_SCRIPT(LEAVE), .read = read_flag, .cleans_up = true,
                    .keys = {KEY_OWN, KEY_QUEUE}, .item = {FIELD_WAITER}},
    [OP_CARD]    = {.script = SCRIPT(CARD), .read = read_flag, .cleans_up = true, .expects_denial = true, .batch_max = 64,
                    .keys = {KEY_CARDS}, .item = {FIELD_TOKEN, FIELD_TEXT, FIELD_WALL_MS}},
    [OP_POLL_SPLIT] = {LOCK_SCRIPT(WHOSE), .read = read_whose, .keys = {KEY_OWN, KEY_QUEUE}},
    [OP_POLL_REFUSER] = {LOCK_SCRIPT(WHOSE), .read = read_refuser, .votes = true, .keys = {KEY_OWN, KEY_QUEUE}},

    [OP_SHARE]         = {READER_SCRIPT(SHARE), .read = read_grant, .votes = true, LEAVES_TOKEN,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE, KEY_TRIAL},
                          .item = {FIELD_READER, FIELD_TTL_MS, FIELD_WAITER, FIELD_TICKET, FIELD_LAST_TICKET, FIELD_CLAIM}},
    [OP_SHARE_CLAIM]   = {READER_SCRIPT(SHARE), .read = read_grant, .votes = true, LEAVES_BOTH, .batch_max = 32,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE, KEY_TRIAL},
                          .item = {FIELD_READER, FIELD_TTL_MS, FIELD_WAITER, FIELD_TICKET, FIELD_LAST_TICKET, FIELD_CLAIM}},
    [OP_SHARE_EXTEND]  = {READER_SCRIPT(SHARE_EXTEND), .read = read_extension, .votes = true, LEAVES_TOKEN,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE}, .item = {FIELD_READER, FIELD_TTL_MS}},
    [OP_SHARE_HEAL]    = {READER_SCRIPT(SHARE_HEAL), .read = read_flag, .votes = true, LEAVES_BOTH,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE}, .needs_ledger = true,
                          .item = {FIELD_READER, FIELD_TTL_MS, FIELD_WAITER, FIELD_NONCE, FIELD_WINDOW_MS}},
    [OP_SHARE_RELEASE] = {READER_SCRIPT(SHARE_RELEASE), .read = read_flag, .cleans_up = true,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE}, .item = {FIELD_READER}},

    [OP_VACANCY]    = {LOCK_SCRIPT(VACANCY), .read = read_vacancies, .batch_max = 8, .names_keys = true,
                       .keys = {KEY_LINE_QUEUE, KEY_SLOTS},
                       .item = {FIELD_SLOT, FIELD_SLOT_COUNT, FIELD_WAITER, FIELD_TICKET,
                                FIELD_LAST_TICKET, FIELD_CLAIM, FIELD_READS_SLOTS, FIELD_IS_USHER}},
    [OP_JOIN]       = {LOCK_SCRIPT(VACANCY), .read = read_vacancies, .batch_max = 8, .names_keys = true, LEAVES_WAITER,
                       .keys = {KEY_LINE_QUEUE, KEY_SLOTS},
                       .item = {FIELD_SLOT, FIELD_SLOT_COUNT, FIELD_WAITER, FIELD_TICKET,
                                FIELD_LAST_TICKET, FIELD_CLAIM, FIELD_READS_SLOTS, FIELD_IS_USHER}},
    [OP_HAND_OUT]   = {LOCK_SCRIPT(HAND_OUT), .read = read_text, .names_keys = true,
                       .keys = {KEY_OWN, KEY_LINE_QUEUE}, .item = {FIELD_LINE, FIELD_WAITER, FIELD_IS_USHER}},
    [OP_ACCEPT]     = {LOCK_SCRIPT(ACCEPT), .read = read_grant, .votes = true, LEAVES_TOKEN,
                       .keys = {KEY_OWN, KEY_LINE_QUEUE, KEY_STATE}, .raises_marks = true,
                       .item = {FIELD_VALUE, FIELD_TTL_MS, FIELD_BUCKET, FIELD_FENCE, FIELD_LINE, FIELD_WAITER}},
    [OP_LEAVE_POOL] = {LOCK_SCRIPT(LEAVE_POOL), .read = read_flag, .cleans_up = true,
                       .keys = {KEY_OWN, KEY_LINE_QUEUE}, .item = {FIELD_LINE, FIELD_WAITER, FIELD_IS_USHER}},

    [OP_ROSTER]   = {.script = SCRIPT(ROSTER), .read = read_roster, .batch_max = 1,
                     .keys = {KEY_OWN, KEY_STATE}, .item = {FIELD_PARTITION_COUNT, FIELD_VERSION}},
    [OP_ANNOUNCE] = {.script = SCRIPT(ANNOUNCE), .read = read_roster, .batch_max = 1, LEAVES_WAITER,
                     .keys = {KEY_OWN, KEY_STATE}, .item = {FIELD_PARTITION_COUNT, FIELD_VERSION, FIELD_TOKEN, FIELD_TEXT, FIELD_TTL_MS}},
    [OP_WITHDRAW] = {.script = SCRIPT(WITHDRAW), .read = read_flag, .cleans_up = true, .batch_max = 1,
                     .keys = {KEY_OWN, KEY_STATE}, .item = {FIELD_TOKEN}},

    [OP_INSPECT] = {LOCK_SCRIPT(INSPECT), .read = read_inspection, .load = 4, .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE}},
    [OP_POLL]    = {LOCK_SCRIPT(POLL), .read = read_value, .load = 1, .keys = {KEY_OWN}, .item = {FIELD_NEEDS_TIME}},
    [OP_SEAL]    = {LOCK_SCRIPT(SEAL), .read = read_seal, .load = 4,
                    .keys = {KEY_OWN, KEY_STATE}, .item = {FIELD_DIGEST, FIELD_TEXT, FIELD_TTL_MS, FIELD_SEALS_FREE_KEY}},
    [OP_EVICT]   = {LOCK_SCRIPT(EVICT), .read = read_flag, .load = 4,
                    .keys = {KEY_OWN, KEY_QUEUE, KEY_STATE}, .item = {FIELD_DIGEST, FIELD_TEXT}},
    [OP_QUEUE]   = {.script = SCRIPT(QUEUE), .expects_denial = true, .read = read_queue, .load = 16, .keys = {KEY_QUEUE, KEY_CARDS}},
    [OP_SCAN]    = {.script = SCRIPT(SCAN), .read = read_page, .load = BATCH_MAX, .names_keys = true,
                    .keys = {KEY_LEDGER}, .item = {FIELD_PATTERN, FIELD_CURSOR, FIELD_FINDING}},
    [OP_SIFT]    = {LOCK_SCRIPT(SIFT), .expects_denial = true, .read = read_flag, .load = 1,
                    .keys = {KEY_OWN}, .item = {FIELD_SOUGHT, FIELD_TTL_MS}},
    [OP_TRACE]   = {.script = SCRIPT(TRACE), .expects_denial = true, .read = read_flag, .load = 1,
                    .keys = {KEY_OWN}, .needs_ledger = true, .item = {FIELD_COUNTS_OTHERS}},
    [OP_SLOTS]   = {LOCK_SCRIPT(SLOTS), .expects_denial = true, .read = read_page, .load = BATCH_MAX, .names_keys = true,
                    .keys = {KEY_SLOTS}, .item = {FIELD_SLOT}},
    [OP_SURVEY]  = {.script = SCRIPT(SURVEY), .read = read_text, .load = BATCH_MAX, .keys = {KEY_LEDGER}},
    [OP_CARRY]   = {.script = SCRIPT(CARRY), .read = read_flag, .load = BATCH_MAX,
                    .keys = {KEY_LEDGER, KEY_NOTES}, .item = {FIELD_TEXT, FIELD_FORGETS_LISTS, FIELD_CARRY_NONCE}},
};
/* clang-format on */
