#include "protocol/encode.h"

#include <inttypes.h>

/* Upper bounds, in bytes, on what a call and an item add to their script and their key. */
enum { CALL_OVERHEAD = PREFIX_MAX + 160, ITEM_OVERHEAD = FIELDS_MAX * 40 };

/* Room for a check is always left. */
enum { CHECK_SIZE_MAX = PREFIX_MAX + sizeof WITNESS_NAME + 80 };

struct encoder {
    struct output *output;
    const struct keyspace *keyspace;
    struct node_role role;
    const struct pipeline *pipeline;
    uint32_t count; /* in the batch, which starts with the first that is unsent */
};

static size_t item_size(const struct command *command) {
    const struct label *label = command->topic->label;
    return 2 * command->topic->key.length + ITEM_OVERHEAD +
           (label != NULL ? label->length + 40 : 0);
}

static void put_labelled(const struct encoder *encoder, const struct command *command,
                         uint64_t since_ms) {
    const struct label *label = command->topic->label;
    char value[VALUE_MAX];
    keyspace_token(encoder->keyspace, command->token, value);
    struct text rest = text_in(value + TOKEN_LENGTH, sizeof value - TOKEN_LENGTH);
    text_add(&rest, LABEL_START "%" PRIu64 ":%.*s", since_ms, (int)label->length, label->text);
    output_word(encoder->output, (struct span){value, TOKEN_LENGTH + rest.length});
}

static inline void put_token(const struct encoder *encoder, uint64_t serial) {
    char token[TOKEN_LENGTH];
    keyspace_token(encoder->keyspace, serial, token);
    output_word(encoder->output, (struct span){token, TOKEN_LENGTH});
}

static void put_receipt_token(const struct encoder *encoder, const struct topic *topic,
                              bool is_next) {
    const char *tokens = topic->key.bytes + topic->key.length;
    output_word(encoder->output,
                (struct span){tokens + (is_next ? TOKEN_LENGTH : 0), TOKEN_LENGTH});
}

static const struct command *in_batch(const struct encoder *encoder, uint32_t index) {
    return pipeline_at(encoder->pipeline, encoder->pipeline->sent + index);
}

static void put_tokens(const struct encoder *encoder) {
    char tokens[BATCH_MAX][TOKEN_LENGTH + 1];
    for (uint32_t i = 0; i < encoder->count; i++) {
        keyspace_token(encoder->keyspace, in_batch(encoder, i)->token, tokens[i]);
        tokens[i][TOKEN_LENGTH] = ' ';
    }
    output_word(encoder->output,
                (struct span){(char *)tokens, encoder->count * sizeof tokens[0] - 1});
}

static void put_waiter(const struct encoder *encoder, const struct topic *topic) {
    char name[TOKEN_LENGTH + 2];
    size_t length = TOKEN_LENGTH;
    keyspace_token(encoder->keyspace, topic->waiter, name);
    if (topic->is_reader) {
        name[length++] = READER_SIGN[0];
    }
    name[length++] = encoder->role.is_heard ? '+' : '-';
    output_word(encoder->output, (struct span){name, length});
}

static inline void put_field(const struct encoder *encoder, const struct command *command,
                             enum field field) {
    struct output *output = encoder->output;
    const struct topic *topic = command->topic;
    char key[SLOT_KEY_SIZE];
    switch (field) {
    case FIELD_KEY:
        output_word(output, topic->is_pool ? topic_key(topic, command->slot, key) : topic->key);
        break;
    case FIELD_LINE:
        output_word(output, topic->key);
        break;
    case FIELD_TOKEN:
    case FIELD_VALUE:
    case FIELD_READER:
        if (field == FIELD_TOKEN || topic->label == NULL) {
            put_token(encoder, command->token);
        } else {
            put_labelled(encoder, command,
                         field == FIELD_VALUE ? topic->label->since_ms : command->number);
        }
        break;
    case FIELD_OLD_TOKEN:
        put_receipt_token(encoder, topic, command->takes == TAKES_NEXT_TOKEN);
        break;
    case FIELD_NEXT_TOKEN:
        put_receipt_token(encoder, topic, true);
        break;
    case FIELD_KEPT_TOKEN:
        if (command->takes == TAKES_EITHER_AS_NEW) {
            put_token(encoder, command->token);
        } else {
            put_receipt_token(encoder, topic, true);
        }
        break;
    case FIELD_LABEL:
        output_word(output, (struct span){topic->label->text, topic->label->length});
        break;
    case FIELD_WAITER:
        put_waiter(encoder, topic);
        break;
    case FIELD_TTL:
        output_number(output, command->ttl_ms);
        break;
    case FIELD_FLAG:
        output_number(output, command->flag);
        break;
    case FIELD_SLOT:
        output_number(output, key_fence_slot(topic_key(topic, command->slot, key)));
        break;
    case FIELD_FIRST_SLOT:
        output_number(output, command->slot);
        break;
    case FIELD_USHER:
        output_number(output, encoder->role.is_usher);
        break;
    case FIELD_CLAIM:
        output_number(output, command->claim);
        break;
    case FIELD_NUMBER:
    case FIELD_FIRST_NUMBER:
        output_number(output, command->number);
        break;
    case FIELD_LAST_NUMBER:
        output_number(output, in_batch(encoder, encoder->count - 1)->number);
        break;
    case FIELD_TOKENS:
        put_tokens(encoder);
        break;
    case FIELD_TICKET:
    case FIELD_LAST_TICKET:
        output_number(output, field == FIELD_TICKET || topic->ticket > topic->last_ticket
                                  ? topic->ticket
                                  : topic->last_ticket);
        break;
    case FIELD_MARKS_KEY:
        output_word(output, span_of(encoder->keyspace->marks_key));
        break;
    case FIELD_END:
        break;
    }
}

static void put_fields(const struct encoder *encoder, const struct command *command,
                       const enum field *fields) {
    for (; *fields != FIELD_END; fields++) {
        put_field(encoder, command, *fields);
    }
}

static size_t count_fields(const enum field *fields) {
    size_t count = 0;
    while (fields[count] != FIELD_END) {
        count++;
    }
    return count;
}

/* Like put_script, it returns how many commands it wrote. */
static uint32_t put_set(const struct encoder *encoder, const struct command *command) {
    if (item_size(command) + CHECK_SIZE_MAX > output_room(encoder->output)) {
        return 0;
    }
    OUTPUT_LITERAL(encoder->output, "*6\r\n$3\r\nSET\r\n");
    put_field(encoder, command, FIELD_KEY);
    put_field(encoder, command, FIELD_TOKEN);
    OUTPUT_LITERAL(encoder->output, "$2\r\nNX\r\n$2\r\nPX\r\n");
    put_field(encoder, command, FIELD_TTL);
    return 1;
}

static uint32_t batch_size(const struct pipeline *pipeline, enum op op, size_t room) {
    const uint32_t most = operations[op].load > 0        ? BATCH_MAX / operations[op].load
                          : operations[op].batch_max > 0 ? operations[op].batch_max
                                                         : BATCH_MAX;
    size_t size = operations[op].script.length + CALL_OVERHEAD + CHECK_SIZE_MAX;
    uint32_t count = 0;
    for (; count < most && pipeline->sent + count < pipeline->count; count++) {
        const struct command *command = pipeline_at(pipeline, pipeline->sent + count);
        size += item_size(command);
        if (command->op != op || size > room) {
            break;
        }
    }
    return count;
}

/* Always EVAL, never EVALSHA: resending after NOSCRIPT would put a command behind later ones. */
static uint32_t put_script(struct encoder *encoder, const struct pipeline *pipeline) {
    struct output *output = encoder->output;
    const struct command *first = pipeline_at(pipeline, pipeline->sent);
    const struct operation *operation = &operations[first->op];
    const uint32_t count = batch_size(pipeline, first->op, output_room(output));
    if (count == 0) {
        return 0;
    }
    encoder->count = count;
    output_command(output,
                   3 + count_fields(operation->head) + count * count_fields(operation->item));
    output_word(output, span_of("EVAL"));
    output_word(output, operation->script);
    output_number(output, 0);
    put_fields(encoder, first, operation->head);
    for (uint32_t i = 0; i < count; i++) {
        put_fields(encoder, in_batch(encoder, i), operation->item);
    }
    return count;
}

static void put_checks(const struct encoder *encoder, struct command *call, uint32_t checks) {
    call->checks = (uint8_t)checks;
    if ((checks & CHECK_AGE) != 0) {
        OUTPUT_LITERAL(encoder->output, "*2\r\n$4\r\nPTTL\r\n");
        output_word(encoder->output, span_of(encoder->keyspace->witness_key));
    }
    if ((checks & CHECK_STATS) != 0) {
        OUTPUT_WORDS(encoder->output, "INFO", "stats");
    }
}

uint32_t encode_commands(struct output *output, struct pipeline *pipeline,
                         const struct keyspace *keyspace, struct node_role role, uint32_t checks) {
    struct encoder encoder = {output, keyspace, role, pipeline, 0};
    struct command *latest = NULL;
    uint32_t unchecked = 0;
    uint32_t check_count = 0;
    while (pipeline->sent < pipeline->count) {
        struct command *call = pipeline_at(pipeline, pipeline->sent);
        call->batch = (uint16_t)(call->op == OP_SET ? put_set(&encoder, call)
                                                    : put_script(&encoder, pipeline));
        if (call->batch == 0) {
            break;
        }
        pipeline->sent += call->batch;
        call->checks = 0;
        call->awaits_check = checks != 0 && operations[call->op].votes;
        unchecked += call->awaits_check ? call->batch : 0;
        latest = call;
        if (unchecked >= BATCH_MAX) {
            put_checks(&encoder, call, checks);
            check_count++;
            unchecked = 0;
        }
    }
    if (unchecked > 0) {
        put_checks(&encoder, latest, checks);
        check_count++;
    }
    return check_count;
}
