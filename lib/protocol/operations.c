#include "protocol/operations.h"

#include "protocol/keys.h"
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

static bool read_number(struct answer *answer, const struct value *value, uint64_t most) {
    if (!span_to_number(value->text, most, &answer->number)) {
        answer->cause = REDLOCK_NODE_ERROR;
    }
    return value->type == VALUE_STRING;
}

static bool read_ticket(struct answer *answer) {
    return read_number(answer, answer->reply.values, ticket_max);
}

/* The number is the highest ticket. */
static bool read_look(struct answer *answer) {
    const struct value *values = answer->reply.values;
    if (answer->reply.count != 4 || values[1].type != VALUE_INTEGER ||
        values[2].type != VALUE_INTEGER) {
        return false;
    }
    answer->digest = (uint32_t)values[1].integer;
    answer->left_ms = values[2].integer > 0 ? (uint64_t)values[2].integer : 0;
    return read_number(answer, &values[3], ticket_max);
}

/* The number is the digest. */
static bool read_second_look(struct answer *answer) {
    const bool is_sound = read_look(answer);
    answer->number = answer->digest;
    return is_sound;
}

/* The number is EXTENSION_SEALED or EXTENSION_HEALED for a no that says more. */
static bool read_extension(struct answer *answer) {
    const struct value *value = answer->reply.values;
    const bool says_more = value->integer == EXTENSION_SEALED || value->integer == EXTENSION_HEALED;
    answer->number = says_more ? (uint64_t)value->integer : 0;
    return read_flag(answer) || (value->type == VALUE_INTEGER && says_more);
}

/* The text that follows what a node says of a waiter's place. */
static struct span read_place(struct answer *answer, struct span text) {
    answer->is_far_back = span_starts_with(text, FAR_SIGN);
    answer->is_unqueued = span_starts_with(text, ABSENT_SIGN);
    answer->is_new_queue = span_starts_with(text, NEW_QUEUE_SIGN);
    const size_t skipped = answer->is_far_back || answer->is_unqueued || answer->is_new_queue;
    return (struct span){text.bytes + skipped, text.length - skipped};
}

/* The number is the old fence mark, for which 0 may stand if it was below the proposal. */
static bool read_grant(struct answer *answer) {
    const struct value *value = answer->reply.values;
    struct span refusal = read_place(answer, value->text);
    if (value->type == VALUE_STRING && span_take_numbers(&refusal, &answer->left_ms, 1)) {
        answer->text = refusal;
    } else if (value->type != VALUE_INTEGER) {
        return read_number(answer, value, MARK_MAX);
    }
    answer->cause = REDLOCK_NODE_TAKEN;
    return value->integer == 0;
}

/* Messages of offers follow the signs. */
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

static bool read_glance(struct answer *answer) {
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
    bool sound = answer->reply.count == 1 + SEEN_FIELDS;
    for (size_t i = 0; sound && i < SEEN_FIELDS; i++) {
        sound = values[i].type == (i < SEEN_TOKEN ? VALUE_INTEGER : VALUE_STRING) &&
                values[i].integer >= 0;
    }
    return sound && values[SEEN_STATE].integer < REDLOCK_KEY_UNKNOWN &&
           values[SEEN_VERDICT].integer < REDLOCK_VERDICT_CONTENDED;
}

/* A yes if the key is sealed now, with the time that it had left. The number is 1 if it was sealed
 * already. */
static bool read_seal(struct answer *answer) {
    const bool was_sealed = answer->reply.count == 2;
    const struct value *value = &answer->reply.values[was_sealed ? 1 : 0];
    answer->number = was_sealed;
    answer->cause = value->integer >= 0    ? REDLOCK_NODE_OK
                    : value->integer == -1 ? REDLOCK_NODE_TAKEN
                                           : REDLOCK_NODE_ABSENT;
    answer->left_ms = value->integer > 0 ? (uint64_t)value->integer : 0;
    return value->type == VALUE_INTEGER;
}

/* The number is how many wait, and the text has the first of them. */
static bool read_queue(struct answer *answer) {
    answer->text = answer->reply.values->text;
    return span_take_numbers(&answer->text, &answer->number, 1);
}

/* For a yes, the number is the version, and the text has the records. For a no, it is the others'
 * count of partitions, or 0 if the set is full. */
static bool read_roster(struct answer *answer) {
    const struct value *value = answer->reply.values;
    if (value->type != VALUE_INTEGER) {
        return read_queue(answer);
    }
    answer->cause = REDLOCK_NODE_TAKEN;
    answer->number = (uint64_t)value->integer;
    return value->integer >= 0;
}

/* The number is the next cursor. */
static bool read_page(struct answer *answer) {
    return reply_is_flat_array(answer->reply) && answer->reply.count >= 2 &&
           span_to_number(answer->reply.values[1].text, UINT64_MAX, &answer->number);
}

/* The build embeds each script that is named here. */
#define SCRIPT(name) .script = {name##_LUA, sizeof(name##_LUA) - 1}

#define LEAVES_TOKEN .leaves = {[RESIDUE_TOKEN] = true}
#define LEAVES_WAITER .leaves = {[RESIDUE_WAITER] = true}
#define LEAVES_BOTH .leaves = {[RESIDUE_TOKEN] = true, [RESIDUE_WAITER] = true}

/* clang-format off */
const struct operation operations[] = {
    [OP_SET]     = {.read = read_set, .votes = true, LEAVES_TOKEN},
    [OP_FENCED]  = {SCRIPT(FENCED), .read = read_grant, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN}, .raises_marks = true, .head = {FIELD_FIRST_NUMBER, FIELD_LAST_NUMBER},
                    .item = {FIELD_TOKEN, FIELD_TTL, FIELD_SLOT}},
    [OP_TAKE]    = {SCRIPT(TAKE), .read = read_grant, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN, KEY_READERS}, .raises_marks = true,
                    .item = {FIELD_VALUE, FIELD_TTL, FIELD_SLOT, FIELD_NUMBER}},
    [OP_CLAIM]   = {SCRIPT(CLAIM), .read = read_grant, .votes = true, LEAVES_BOTH, .batch_max = 64,
                    .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS}, .raises_marks = true,
                    .item = {FIELD_VALUE, FIELD_TTL, FIELD_SLOT, FIELD_NUMBER,
                             FIELD_WAITER, FIELD_TICKET, FIELD_LAST_TICKET, FIELD_CLAIM}},
    [OP_RAISE]   = {SCRIPT(RAISE), .read = read_flag, .votes = true,
                    .keys = {KEY_OWN}, .raises_marks = true, .item = {FIELD_VALUE, FIELD_SLOT, FIELD_NUMBER}},
    [OP_EXTEND]  = {SCRIPT(EXTEND), .read = read_extension, .votes = true,
                    .keys = {KEY_OWN}, .item = {FIELD_TOKEN, FIELD_TTL}},
    [OP_RELABEL] = {SCRIPT(RELABEL), .read = read_extension, .votes = true,
                    .keys = {KEY_OWN}, .item = {FIELD_VALUE, FIELD_TTL}},
    [OP_HEAL]    = {SCRIPT(HEAL), .read = read_flag, .votes = true, LEAVES_BOTH,
                    .keys = {KEY_OWN, KEY_QUEUE}, .raises_marks = true,
                    .item = {FIELD_VALUE, FIELD_TTL, FIELD_SLOT, FIELD_NUMBER, FIELD_WAITER}},
    [OP_RELEASE] = {SCRIPT(RELEASE), .read = read_flag, .cleans_up = true,
                    .keys = {KEY_OWN, KEY_QUEUE}, .head = {FIELD_TOKENS}},
    [OP_REST]    = {SCRIPT(REST), .read = read_flag, .cleans_up = true,
                    .keys = {KEY_OWN, KEY_QUEUE, KEY_LINE_QUEUE},
                    .item = {FIELD_TOKEN, FIELD_TTL, FIELD_LINE, FIELD_USHER}},
    [OP_SAVE]    = {SCRIPT(SAVE), .read = read_extension, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN}, .raises_marks = true,
                    .item = {FIELD_KEPT_TOKEN, FIELD_TTL, FIELD_OLD_TOKEN, FIELD_NEXT_TOKEN,
                             FIELD_VALUE, FIELD_SLOT, FIELD_NUMBER}},
    [OP_ADOPT]   = {SCRIPT(SWAP), .read = read_extension, .votes = true, LEAVES_TOKEN,
                    .keys = {KEY_OWN}, .item = {FIELD_TOKEN, FIELD_TTL, FIELD_OLD_TOKEN, FIELD_NEXT_TOKEN}},
    [OP_UNDO_ADOPT] = {SCRIPT(SWAP), .read = read_extension, .cleans_up = true,
                       .keys = {KEY_OWN}, .item = {FIELD_NEXT_TOKEN, FIELD_TTL, FIELD_TOKEN, FIELD_TOKEN}},
    [OP_TICKET]  = {SCRIPT(TICKET), .read = read_ticket, .keys = {KEY_LINE_QUEUE}, .item = {FIELD_FLAG}},
    [OP_LEAVE]   = {SCRIPT(LEAVE), .read = read_flag, .cleans_up = true,
                    .keys = {KEY_OWN, KEY_QUEUE}, .item = {FIELD_WAITER}},
    [OP_CARD]    = {SCRIPT(CARD), .read = read_flag, .cleans_up = true, .expects_denial = true, .batch_max = 64,
                    .keys = {KEY_CARDS}, .item = {FIELD_TOKEN, FIELD_LABEL, FIELD_NUMBER}},
    [OP_LOOK]    = {SCRIPT(LOOK), .read = read_look, .keys = {KEY_OWN, KEY_QUEUE}},
    [OP_LOOK_AGAIN] = {SCRIPT(LOOK), .read = read_second_look, .votes = true, .keys = {KEY_OWN, KEY_QUEUE}},

    [OP_SHARE]         = {SCRIPT(SHARE), .read = read_grant, .votes = true, LEAVES_TOKEN,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS, KEY_TRIAL},
                          .item = {FIELD_READER, FIELD_TTL, FIELD_WAITER, FIELD_TICKET, FIELD_LAST_TICKET, FIELD_CLAIM}},
    [OP_SHARE_CLAIM]   = {SCRIPT(SHARE), .read = read_grant, .votes = true, LEAVES_BOTH, .batch_max = 32,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS, KEY_TRIAL},
                          .item = {FIELD_READER, FIELD_TTL, FIELD_WAITER, FIELD_TICKET, FIELD_LAST_TICKET, FIELD_CLAIM}},
    [OP_SHARE_EXTEND]  = {SCRIPT(SHARE_EXTEND), .read = read_extension, .votes = true,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS}, .item = {FIELD_READER, FIELD_TTL}},
    [OP_SHARE_HEAL]    = {SCRIPT(SHARE_HEAL), .read = read_flag, .votes = true, LEAVES_BOTH,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS}, .item = {FIELD_READER, FIELD_TTL, FIELD_WAITER}},
    [OP_SHARE_RELEASE] = {SCRIPT(SHARE_RELEASE), .read = read_flag, .cleans_up = true,
                          .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS}, .item = {FIELD_READER}},

    [OP_VACANCY]    = {SCRIPT(VACANCY), .read = read_vacancies, .batch_max = 8, .names_keys = true,
                       .keys = {KEY_LINE_QUEUE, KEY_SLOTS},
                       .item = {FIELD_FIRST_SLOT, FIELD_NUMBER, FIELD_WAITER, FIELD_TICKET,
                                FIELD_LAST_TICKET, FIELD_CLAIM, FIELD_FLAG, FIELD_USHER}},
    [OP_JOIN]       = {SCRIPT(VACANCY), .read = read_vacancies, .batch_max = 8, .names_keys = true, LEAVES_WAITER,
                       .keys = {KEY_LINE_QUEUE, KEY_SLOTS},
                       .item = {FIELD_FIRST_SLOT, FIELD_NUMBER, FIELD_WAITER, FIELD_TICKET,
                                FIELD_LAST_TICKET, FIELD_CLAIM, FIELD_FLAG, FIELD_USHER}},
    [OP_HAND_OUT]   = {SCRIPT(HAND_OUT), .read = read_text, .names_keys = true,
                       .keys = {KEY_OWN, KEY_LINE_QUEUE}, .item = {FIELD_LINE, FIELD_WAITER, FIELD_USHER}},
    [OP_ACCEPT]     = {SCRIPT(ACCEPT), .read = read_grant, .votes = true, LEAVES_TOKEN,
                       .keys = {KEY_OWN, KEY_LINE_QUEUE, KEY_READERS}, .raises_marks = true,
                       .item = {FIELD_VALUE, FIELD_TTL, FIELD_SLOT, FIELD_NUMBER, FIELD_LINE, FIELD_WAITER}},
    [OP_LEAVE_POOL] = {SCRIPT(LEAVE_POOL), .read = read_flag, .cleans_up = true,
                       .keys = {KEY_OWN, KEY_LINE_QUEUE}, .item = {FIELD_LINE, FIELD_WAITER, FIELD_USHER}},

    [OP_ROSTER]   = {SCRIPT(ROSTER), .read = read_roster, .batch_max = 1,
                     .keys = {KEY_OWN}, .item = {FIELD_PARTITIONS, FIELD_NUMBER}},
    [OP_ANNOUNCE] = {SCRIPT(ANNOUNCE), .read = read_roster, .batch_max = 1, LEAVES_WAITER,
                     .keys = {KEY_OWN}, .item = {FIELD_PARTITIONS, FIELD_NUMBER, FIELD_TOKEN, FIELD_LABEL, FIELD_TTL}},
    [OP_WITHDRAW] = {SCRIPT(WITHDRAW), .read = read_flag, .cleans_up = true, .batch_max = 8,
                     .keys = {KEY_OWN}, .item = {FIELD_TOKEN}},

    [OP_INSPECT] = {SCRIPT(INSPECT), .read = read_inspection, .load = 4, .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS}},
    [OP_GLANCE]  = {SCRIPT(GLANCE), .read = read_glance, .load = 1, .keys = {KEY_OWN}, .item = {FIELD_FLAG}},
    [OP_SEAL]    = {SCRIPT(SEAL), .read = read_seal, .load = 4,
                    .keys = {KEY_OWN, KEY_READERS}, .item = {FIELD_NUMBER, FIELD_LABEL, FIELD_TTL, FIELD_FLAG}},
    [OP_EVICT]   = {SCRIPT(EVICT), .read = read_flag, .load = 4,
                    .keys = {KEY_OWN, KEY_QUEUE, KEY_READERS}, .item = {FIELD_NUMBER, FIELD_LABEL}},
    [OP_QUEUE]   = {SCRIPT(QUEUE), .expects_denial = true, .read = read_queue, .load = 16, .keys = {KEY_QUEUE, KEY_CARDS}},
    [OP_SCAN]    = {SCRIPT(SCAN), .read = read_page, .load = BATCH_MAX, .names_keys = true,
                    .item = {FIELD_PATTERN, FIELD_NUMBER, FIELD_FLAG}},
    [OP_SIFT]    = {SCRIPT(SIFT), .expects_denial = true, .read = read_flag, .load = 1,
                    .keys = {KEY_OWN}, .item = {FIELD_NUMBER, FIELD_TTL}},
    [OP_TRACE]   = {SCRIPT(TRACE), .expects_denial = true, .read = read_flag, .load = 1,
                    .keys = {KEY_OWN}, .item = {FIELD_FLAG}},
    [OP_SLOTS]   = {SCRIPT(SLOTS), .expects_denial = true, .read = read_page, .load = BATCH_MAX, .names_keys = true,
                    .keys = {KEY_SLOTS}, .item = {FIELD_FIRST_SLOT}},
    [OP_SURVEY]  = {SCRIPT(SURVEY), .read = read_text, .load = BATCH_MAX, .keys = {KEY_MARKS}},
    [OP_CARRY]   = {SCRIPT(CARRY), .read = read_flag, .load = BATCH_MAX,
                    .keys = {KEY_MARKS, KEY_NOTES}, .item = {FIELD_MARKS, FIELD_FLAG, FIELD_NUMBER}},
};
/* clang-format on */
