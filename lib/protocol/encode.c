#include "protocol/encode.h"

#include "scripts.h"

enum field {
    END,
    KEY,
    TOKEN,
    TTL,
    SLOT,
    NUMBER,
    WAITER,
    TICKET,
    LAST_TICKET,
};

enum {
    FIELDS_MAX = 8,
    /* Upper bounds, in bytes, on what a call and an item add to their script and their key. */
    CALL_OVERHEAD = PREFIX_MAX + 160,
    ITEM_OVERHEAD = FIELDS_MAX * 40,
};

struct script {
    struct span source;
    bool uses_marks;    /* its first argument is the key of the fence marks */
    bool pools_numbers; /* the next two are the numbers of its first and last items */
    bool alone;         /* it takes one item */
    enum field fields[FIELDS_MAX + 1];
};

#define SOURCE(literal) .source = {literal, sizeof(literal) - 1}

/* Always EVAL, never EVALSHA: resending after NOSCRIPT would put a command behind later ones. */
static const struct script scripts[] = {
    [OP_SET_FENCED] = {SOURCE(FENCED_LUA), .uses_marks = true, .pools_numbers = true,
                       .fields = {KEY, TOKEN, TTL, SLOT}},
    [OP_CLAIM] = {SOURCE(CLAIM_LUA), .uses_marks = true,
                  .fields = {KEY, TOKEN, TTL, SLOT, NUMBER, WAITER, TICKET, LAST_TICKET}},
    [OP_RAISE] = {SOURCE(RAISE_LUA), .uses_marks = true, .fields = {KEY, TOKEN, SLOT, NUMBER}},
    [OP_EXTEND] = {SOURCE(EXTEND_LUA), .fields = {KEY, TOKEN, TTL}},
    [OP_HEAL] = {SOURCE(HEAL_LUA), .uses_marks = true, .fields = {KEY, TOKEN, TTL, SLOT, NUMBER}},
    [OP_RELEASE] = {SOURCE(RELEASE_LUA), .fields = {KEY, TOKEN}},
    [OP_TICKET] = {SOURCE(TICKET_LUA), .fields = {KEY}},
    [OP_LEAVE] = {SOURCE(LEAVE_LUA), .fields = {KEY, WAITER}},
    [OP_INSPECT] = {SOURCE(INSPECT_LUA), .alone = true, .fields = {KEY}},
    [OP_SWEEP] = {SOURCE(SWEEP_LUA), .alone = true, .fields = {KEY, NUMBER, TTL}},
};

struct encoder {
    struct output *output;
    const struct keyspace *keyspace;
    bool listening;
};

static size_t item_size(const struct command *command) {
    return command->subject->key.length + ITEM_OVERHEAD;
}

static inline void put_field(const struct encoder *encoder, const struct command *command,
                             enum field field) {
    struct output *output = encoder->output;
    const struct subject *subject = command->subject;
    char token[TOKEN_LENGTH + 1];
    switch (field) {
    case KEY:
        output_word(output, subject->key);
        break;
    case TOKEN:
        keyspace_token(encoder->keyspace, command->token, token);
        output_word(output, (struct span){token, TOKEN_LENGTH});
        break;
    case WAITER:
        keyspace_token(encoder->keyspace, subject->waiter, token);
        token[TOKEN_LENGTH] = encoder->listening ? '+' : '-';
        output_word(output, (struct span){token, TOKEN_LENGTH + 1});
        break;
    case TTL:
        output_number(output, command->ttl_ms);
        break;
    case SLOT:
        output_number(output, key_fence_slot(subject->key));
        break;
    case NUMBER:
        output_number(output, command->number);
        break;
    case TICKET:
        output_number(output, subject->ticket);
        break;
    case LAST_TICKET:
        output_number(output, subject->last_ticket);
        break;
    case END:
        break;
    }
}

/* Like put_script, it returns how many commands it wrote. */
static uint32_t put_set(const struct encoder *encoder, const struct command *command) {
    if (item_size(command) > output_room(encoder->output)) {
        return 0;
    }
    OUTPUT_LITERAL(encoder->output, "*6\r\n$3\r\nSET\r\n");
    put_field(encoder, command, KEY);
    put_field(encoder, command, TOKEN);
    OUTPUT_LITERAL(encoder->output, "$2\r\nNX\r\n$2\r\nPX\r\n");
    put_field(encoder, command, TTL);
    return 1;
}

static uint32_t batch_size(const struct pipeline *pipeline, enum op op, size_t room) {
    const uint32_t most = scripts[op].alone ? 1 : BATCH_MAX;
    size_t size = scripts[op].source.length + CALL_OVERHEAD;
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

static uint32_t put_script(const struct encoder *encoder, const struct pipeline *pipeline,
                           enum op op) {
    struct output *output = encoder->output;
    const struct script *script = &scripts[op];
    const uint32_t count = batch_size(pipeline, op, output_room(output));
    if (count == 0) {
        return 0;
    }
    size_t width = 0;
    while (script->fields[width] != END) {
        width++;
    }
    output_command(output, 3 + (script->uses_marks ? 1U : 0U) + (script->pools_numbers ? 2U : 0U) +
                               count * width);
    output_word(output, span_of("EVAL"));
    output_word(output, script->source);
    output_number(output, 0);
    if (script->uses_marks) {
        output_word(output, span_of(encoder->keyspace->marks_key));
    }
    if (script->pools_numbers) {
        output_number(output, pipeline_at(pipeline, pipeline->sent)->number);
        output_number(output, pipeline_at(pipeline, pipeline->sent + count - 1)->number);
    }
    for (uint32_t i = 0; i < count; i++) {
        for (size_t field = 0; field < width; field++) {
            put_field(encoder, pipeline_at(pipeline, pipeline->sent + i), script->fields[field]);
        }
    }
    return count;
}

void encode_commands(struct output *output, struct pipeline *pipeline,
                     const struct keyspace *keyspace, bool listening) {
    const struct encoder encoder = {output, keyspace, listening};
    while (pipeline->sent < pipeline->count) {
        struct command *first = pipeline_at(pipeline, pipeline->sent);
        first->batch = first->op == OP_SET ? put_set(&encoder, first)
                                           : put_script(&encoder, pipeline, first->op);
        if (first->batch == 0) {
            return;
        }
        pipeline->sent += first->batch;
    }
}
