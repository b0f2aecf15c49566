#include "protocol/commands/encode.h"

#include <inttypes.h>

/* Upper bounds, in bytes, on what a call, a command and a key add to their script and their name.
 */
enum {
    CALL_OVERHEAD = 3 * PREFIX_MAX + 320,
    ITEM_OVERHEAD = FIELDS_MAX * 40,
    KEY_OVERHEAD = TAG_LENGTH + sizeof "$9999\r\n\r\n" TRIAL_SUFFIX LEDGER_NAME,
};

/* Nothing is added beyond this, so that the socket paces the commands. */
enum { BACKLOG_SIZE = 128 * 1024 };

static_assert(BACKLOG_SIZE + REDLOCK_SLOTS_MAX * (KEY_MAX + KEY_OVERHEAD) < ENCODE_SIZE,
              "any one command fits");

struct encoder {
    struct output *output;
    const struct keyspace *keyspace;
    struct encoding *encoding;
    const struct pipeline *pipeline;
    uint32_t count; /* in the batch, which starts with the first that is unsent */
};

static const struct command *in_batch(const struct encoder *encoder, uint32_t index) {
    return pipeline_at(encoder->pipeline, encoder->pipeline->sent + index);
}

/* ---- Keys */

/* `key` starts with the prefix, which the node's tag must follow. */
static inline void put_key(const struct encoder *encoder, struct span key, struct span suffix) {
    struct output *output = encoder->output;
    const struct keyspace *keyspace = encoder->keyspace;
    output_header(output, key.length + keyspace->tag.length + suffix.length);
    if (keyspace->tag.length > 0) {
        output_raw(output, keyspace->start, keyspace->prefix.length + TAG_LENGTH);
        key = (struct span){key.bytes + keyspace->prefix.length,
                            key.length - keyspace->prefix.length};
    }
    output_raw(output, key.bytes, key.length);
    output_raw(output, suffix.bytes, suffix.length);
    OUTPUT_LITERAL(output, "\r\n");
}

static void put_slot_keys(const struct encoder *encoder, const struct command *command) {
    const struct span stem = topic_stem(command->topic);
    for (uint32_t slot = command->slot; slot < command->slot + command->slots.count; slot++) {
        char suffix[SLOT_SUFFIX_MAX];
        put_key(encoder, stem, slot_suffix(slot, suffix));
    }
}

static inline void put_keys(const struct encoder *encoder, const struct command *command,
                            enum key sort) {
    const struct topic *topic = command->topic;
    char buffer[SLOT_KEY_SIZE];
    const struct span key = topic->is_pool ? topic_key(topic, command->slot, buffer) : topic->key;
    switch (sort) {
    case KEY_OWN:
        put_key(encoder, key, SPAN(""));
        break;
    case KEY_QUEUE:
        put_key(encoder, key, SPAN(QUEUE_SUFFIX));
        break;
    case KEY_STATE:
        put_key(encoder, key, SPAN(STATE_SUFFIX));
        break;
    case KEY_TRIAL:
        put_key(encoder, key, SPAN(TRIAL_SUFFIX));
        break;
    case KEY_LINE_QUEUE:
        put_key(encoder, topic->key, SPAN(QUEUE_SUFFIX));
        break;
    case KEY_CARDS:
        put_key(encoder, topic->key, SPAN(CARDS_SUFFIX));
        break;
    case KEY_SLOTS:
        put_slot_keys(encoder, command);
        break;
    case KEY_LEDGER:
        output_word(encoder->output, span_of(encoder->keyspace->ledger_key));
        break;
    case KEY_NOTES:
        output_word(encoder->output, span_of(encoder->keyspace->notes_key));
        break;
    case KEY_END:
        break;
    }
}

static void put_pattern(const struct encoder *encoder, struct span key) {
    const struct keyspace *keyspace = encoder->keyspace;
    char pattern[2 * sizeof keyspace->start + KEY_MAX];
    struct text text = TEXT_IN(pattern);
    for (const char *at = keyspace->start; *at != '\0'; at++) {
        text_add(&text, "%s%c", strchr("*?[]\\", *at) != NULL ? "\\" : "", *at);
    }
    const size_t skipped = keyspace->prefix.length;
    text_add(&text, "%.*s", (int)(key.length - skipped), key.bytes + skipped);
    output_word(encoder->output, (struct span){pattern, text.length});
}

/* ---- Arguments */

/* docs/format.md says why the fence shares a number with the group's size. */
static void put_labelled(const struct encoder *encoder, const struct command *command,
                         uint64_t since_ms, uint64_t fence) {
    const struct label *label = command->topic->label;
    char value[VALUE_MAX];
    keyspace_token(encoder->keyspace, command->token, value);
    struct text rest = text_in(value + TOKEN_LENGTH, sizeof value - TOKEN_LENGTH);
    if (fence != 0) {
        text_add(&rest, LABEL_START "%" PRIu64 ":%u:%" PRIu64 "%03u:%s", since_ms, label->slots,
                 fence, label->group_size, label->text);
    } else {
        text_add(&rest, LABEL_START "%" PRIu64 ":%u:%u:%s", since_ms, label->slots,
                 label->group_size, label->text);
    }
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
        name[length++] = READER_CODE[0];
    }
    name[length++] = encoder->encoding->role.is_heard ? '+' : '-';
    output_word(encoder->output, (struct span){name, length});
}

static struct overwrite overwrite_of(const struct command *command) {
    return command->op == OP_SHARE_HEAL ? command->reader.overwrite : command->writer.overwrite;
}

/* Fences need not rise through a batch, since a command that is sent again follows later ones. */
static uint64_t outer_fence(const struct encoder *encoder, bool is_highest) {
    uint64_t outer = in_batch(encoder, 0)->writer.fence;
    for (uint32_t i = 1; i < encoder->count; i++) {
        const uint64_t fence = in_batch(encoder, i)->writer.fence;
        outer = (fence > outer) == is_highest ? fence : outer;
    }
    return outer;
}

static uint64_t number_of(const struct encoder *encoder, const struct command *command,
                          enum field field) {
    const struct topic *topic = command->topic;
    char key[SLOT_KEY_SIZE];
    switch (field) {
    case FIELD_BUCKET:
        return key_bucket(topic_key(topic, command->slot, key));
    case FIELD_LOWEST_FENCE:
        return outer_fence(encoder, false);
    case FIELD_HIGHEST_FENCE:
        return outer_fence(encoder, true);
    case FIELD_TICKET:
        return topic->ticket;
    case FIELD_LAST_TICKET:
        return topic->ticket > topic->last_ticket ? topic->ticket : topic->last_ticket;
    case FIELD_IS_USHER:
        return encoder->encoding->role.is_usher;
    case FIELD_TTL_MS:
        return command->ttl_ms;
    case FIELD_FENCE:
        return command->writer.fence;
    case FIELD_WALL_MS:
        return command->card.wall_ms;
    case FIELD_SLOT:
        return command->slot;
    case FIELD_SLOT_COUNT:
        return command->slots.count;
    case FIELD_PARTITION_COUNT:
        return command->roster.partition_count;
    case FIELD_VERSION:
        return command->roster.version;
    case FIELD_DIGEST:
        return command->victim.digest;
    case FIELD_CURSOR:
        return command->scan.cursor;
    case FIELD_SOUGHT:
        return command->sift.sought;
    case FIELD_NONCE:
        return overwrite_of(command).nonce;
    case FIELD_WINDOW_MS:
        return overwrite_of(command).window_ms;
    case FIELD_CLAIM:
        return command->claim;
    case FIELD_RESERVES_TICKET:
        return command->ticket.reserves;
    case FIELD_NEEDS_TIME:
        return command->poll.needs_time;
    case FIELD_READS_SLOTS:
        return command->slots.reads_them;
    case FIELD_SEALS_FREE_KEY:
        return command->victim.seals_free_key;
    case FIELD_FINDING:
        return command->scan.finding;
    case FIELD_COUNTS_OTHERS:
        return command->trace.counts_others;
    case FIELD_FORGETS_LISTS:
        return command->carry.forgets_lists;
    case FIELD_CARRY_NONCE:
        return command->carry.nonce;
    default:
        assert(!"the field is a number");
        return 0;
    }
}

static void put_field(const struct encoder *encoder, const struct command *command,
                      enum field field) {
    const struct topic *topic = command->topic;
    switch (field) {
    case FIELD_LINE:
        put_key(encoder, topic->key, SPAN(""));
        break;
    case FIELD_PATTERN:
        put_pattern(encoder, topic->key);
        break;
    case FIELD_TOKEN:
    case FIELD_VALUE:
    case FIELD_READER:
        if (field == FIELD_TOKEN || topic->label == NULL) {
            put_token(encoder, command->token);
        } else if (field == FIELD_VALUE) {
            put_labelled(encoder, command, topic->label->since_ms, command->writer.fence);
        } else {
            put_labelled(encoder, command, command->reader.since_ms, 0);
        }
        break;
    case FIELD_TOKENS:
        put_tokens(encoder);
        break;
    case FIELD_TEXT:
        output_word(encoder->output, (struct span){topic->label->text, topic->label->length});
        break;
    case FIELD_OLD_TOKEN:
        put_receipt_token(encoder, topic, command->writer.takes == TAKES_NEXT_TOKEN);
        break;
    case FIELD_NEXT_TOKEN:
        put_receipt_token(encoder, topic, true);
        break;
    case FIELD_KEPT_TOKEN:
        if (command->writer.takes == TAKES_EITHER_AS_NEW) {
            put_token(encoder, command->token);
        } else {
            put_receipt_token(encoder, topic, true);
        }
        break;
    case FIELD_WAITER:
        put_waiter(encoder, topic);
        break;
    default:
        output_number(encoder->output, number_of(encoder, command, field));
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

/* ---- Calls */

static void put_set(const struct encoder *encoder, const struct command *command) {
    OUTPUT_LITERAL(encoder->output, "*6\r\n$3\r\nSET\r\n");
    put_key(encoder, command->topic->key, SPAN(""));
    put_token(encoder, command->token);
    OUTPUT_LITERAL(encoder->output, "$2\r\nNX\r\n$2\r\nPX\r\n");
    output_number(encoder->output, command->ttl_ms);
}

/* What a call comes to. */
struct call {
    uint32_t commands;
    uint32_t key_sorts;
    size_t keys; /* the ledger aside */
    bool has_slots;
    bool has_ledger;
};

static uint32_t count_key_sorts(const struct command *command) {
    if (command->sending == SENT_WITH_ONE_KEY) {
        return 1;
    }
    uint32_t count = 0;
    while (operations[command->op].keys[count] != KEY_END) {
        count++;
    }
    return count;
}

static uint32_t batch_limit(const struct command *first) {
    const struct operation *operation = &operations[first->op];
    if (first->sending != SENT_IN_BATCH) {
        return 1;
    }
    if (operation->load > 0) {
        return BATCH_MAX / operation->load;
    }
    return operation->batch_max > 0 ? operation->batch_max : BATCH_MAX;
}

/* It has no command if the output must be sent first. */
static struct call plan_call(const struct encoder *encoder, const struct script *script) {
    const struct command *first = in_batch(encoder, 0);
    const struct operation *operation = &operations[first->op];
    const uint32_t unsent = encoder->pipeline->count - encoder->pipeline->sent;
    const uint32_t limit = batch_limit(first);
    struct call call = {.key_sorts = count_key_sorts(first)};
    call.has_slots = operation->keys[call.key_sorts - 1] == KEY_SLOTS;
    size_t end = encoder->output->length + script->text.length + CALL_OVERHEAD + CHECK_SIZE_MAX;
    for (; call.commands < limit && call.commands < unsent; call.commands++) {
        const struct command *command = in_batch(encoder, call.commands);
        const struct topic *topic = command->topic;
        const size_t keys =
            call.has_slots ? call.key_sorts - 1 + command->slots.count : call.key_sorts;
        const size_t key_size = topic->key.length + KEY_OVERHEAD;
        end += (keys + 1) * key_size + ITEM_OVERHEAD +
               (topic->label != NULL ? topic->label->length + VALUE_MAX : 0);
        const bool is_first_of_all = call.commands == 0 && encoder->output->length == 0;
        if (command->op != first->op || command->sending != first->sending ||
            (end > BACKLOG_SIZE && !is_first_of_all)) {
            break;
        }
        call.keys += keys;
        call.has_ledger |=
            operation->needs_ledger || (operation->raises_marks && command->writer.fence != 0);
    }
    return call;
}

/* Says from where to where the call's keys are those of locks, as parts/copies.lua wants it. */
static void put_lock_range(struct output *output, struct call call) {
    const size_t queues = call.has_slots ? (size_t)(call.key_sorts - 1) * call.commands : 0;
    output_number(output, queues + 1);
    output_number(output, call.has_slots ? call.keys : call.commands);
}

/* Returns how many commands it wrote. */
static uint32_t put_script(struct encoder *encoder, bool is_copying) {
    struct output *output = encoder->output;
    const struct operation *operation = &operations[in_batch(encoder, 0)->op];
    const struct script *script = is_copying ? &operation->copying_script : &operation->script;
    const struct call call = plan_call(encoder, script);
    if (call.commands == 0) {
        return 0;
    }
    encoder->count = call.commands;
    const size_t extras = is_copying ? 2 : 0;
    const size_t arguments =
        1 + count_fields(operation->head) + call.commands * count_fields(operation->item);
    script_call(output, &encoder->encoding->caller.scripts, script,
                call.keys + call.has_ledger + extras, arguments + extras);
    for (uint32_t sort = 0; sort < call.key_sorts; sort++) {
        for (uint32_t i = 0; i < call.commands; i++) {
            put_keys(encoder, in_batch(encoder, i), operation->keys[sort]);
        }
    }
    if (call.has_ledger) {
        output_word(output, span_of(encoder->keyspace->ledger_key));
    }
    if (is_copying) {
        output_word(output, span_of(encoder->keyspace->ledger_key));
        output_word(output, span_of(encoder->keyspace->witness_key));
    }
    output_number(output, call.commands);
    put_fields(encoder, in_batch(encoder, 0), operation->head);
    for (uint32_t i = 0; i < call.commands; i++) {
        put_fields(encoder, in_batch(encoder, i), operation->item);
    }
    if (is_copying) {
        put_lock_range(output, call);
    }
    return call.commands;
}

static void put_check(const struct encoder *encoder, struct command *call) {
    struct encoding *encoding = encoder->encoding;
    call->is_checked = true;
    health_ask_check(encoder->output, &encoding->caller,
                     encoding->role.reads_replication ? READS_REPLICATION : READS_EVICTIONS);
    if (encoding->caller.info_source == INFO_APART && encoding->shows_info) {
        OUTPUT_WORDS(encoder->output, "INFO",
                     encoding->role.reads_replication ? "default" : "stats");
    }
}

static uint32_t put_calls(struct output *output, struct pipeline *pipeline,
                          struct encoding *encoding) {
    struct encoder encoder = {output, encoding->caller.keyspace, encoding, pipeline, 0};
    struct command *latest = NULL;
    uint32_t unchecked = 0;
    uint32_t check_count = 0;
    while (pipeline->sent < pipeline->count && output->length < BACKLOG_SIZE) {
        struct command *call = pipeline_at(pipeline, pipeline->sent);
        const struct operation *operation = &operations[call->op];
        call->is_copying = operation->is_always_copying ||
                           (encoding->keeps_copies && operation->copying_script.sha != NULL);
        call->is_checked = false;
        uint32_t batch = 1;
        if (command_is_script(call)) {
            batch = put_script(&encoder, call->is_copying);
        } else {
            put_set(&encoder, call);
        }
        if (batch == 0) {
            break;
        }
        call->followers = (uint8_t)(batch - 1);
        pipeline->sent += batch;
        unchecked += operation->votes ? batch : 0;
        latest = call;
        if (unchecked >= BATCH_MAX) {
            put_check(&encoder, call);
            check_count++;
            unchecked = 0;
        }
    }
    if (unchecked > 0) {
        put_check(&encoder, latest);
        check_count++;
    }
    return check_count;
}

/* ---- Copying another node's calls */

static bool is_same_encoding(const struct encoding *a, const struct encoding *b) {
    return a->keeps_copies == b->keeps_copies &&
           a->role.reads_replication == b->role.reads_replication &&
           a->shows_info == b->shows_info && a->role.is_heard == b->role.is_heard &&
           a->caller.info_source == b->caller.info_source &&
           memcmp(&a->caller.scripts, &b->caller.scripts, sizeof a->caller.scripts) == 0 &&
           span_compare(a->caller.keyspace->tag, b->caller.keyspace->tag) == 0;
}

static bool can_copy(const struct pipeline *pipeline, const struct encoding *encoding,
                     const struct encoded *latest) {
    if (latest->pipeline == NULL || latest->pipeline == pipeline ||
        latest->count != pipeline->count - pipeline->sent ||
        !is_same_encoding(encoding, &latest->encoding)) {
        return false;
    }
    const bool has_usher = encoding->role.is_usher || latest->encoding.role.is_usher;
    for (uint32_t i = 0; i < latest->count; i++) {
        const struct command *ours = pipeline_at(pipeline, pipeline->sent + i);
        const struct command *theirs = pipeline_at(latest->pipeline, latest->first + i);
        if (memcmp(ours, theirs, COMMAND_REQUEST_SIZE) != 0 ||
            (has_usher && ours->topic->is_pool)) {
            return false;
        }
    }
    return true;
}

uint32_t encode_commands(struct output *output, struct pipeline *pipeline,
                         struct encoding *encoding, struct encoded *latest) {
    const uint32_t first = pipeline->sent;
    if (first == pipeline->count) {
        return 0;
    }
    const size_t start = output->length;
    if (start + latest->bytes.length < BACKLOG_SIZE && can_copy(pipeline, encoding, latest)) {
        output_raw(output, latest->bytes.bytes, latest->bytes.length);
        for (uint32_t i = 0; i < latest->count; i++) {
            *pipeline_at(pipeline, pipeline->sent++) =
                *pipeline_at(latest->pipeline, latest->first + i);
        }
        encoding->caller.scripts = latest->scripts;
        return latest->check_count;
    }
    *latest = (struct encoded){.encoding = *encoding, .pipeline = pipeline, .first = first};
    latest->check_count = put_calls(output, pipeline, encoding);
    latest->count = pipeline->sent - first;
    latest->scripts = encoding->caller.scripts;
    latest->bytes = (struct span){output->bytes + start, output->length - start};
    return latest->check_count;
}
