#include "protocol/health.h"

#include <inttypes.h>

#include "base/units.h"
#include "scripts.h"

_Static_assert(sizeof HEALTH_LUA + 3 * KEY_MAX < HEALTH_SIZE_MAX, "room for the calls");

enum { WITNESS, WITNESS_LEFT_MS, COMMON_WITNESS, PROMOTION, LISTS, IS_COPIER, ANSWERS };

void health_ask(struct output *output, const struct keyspace *keyspace, uint32_t database,
                const struct health_request *request) {
    char witness[WITNESS_SIZE];
    struct text witness_text = TEXT_IN(witness);
    witness_write(&request->witness, &witness_text);
    char list[24];
    struct text list_text = TEXT_IN(list);
    if (request->list_size != 0) {
        text_add(&list_text, "%" PRIu32 " %" PRIu32, request->list_digest, request->list_size);
    }
    char absent_key[sizeof keyspace->witness_key + sizeof QUEUE_SUFFIX];
    struct text absent_text = TEXT_IN(absent_key);
    text_add(&absent_text, "%s" QUEUE_SUFFIX, keyspace->witness_key);
    const char *keys[] = {keyspace->witness_key, keyspace->notes_key, absent_key, WITNESS_NAME};
    const size_t key_count = request->hides_keys ? 0 : 3 + (size_t)request->reads_common_witness;

    output_command(output, 15 + key_count);
    output_word(output, SPAN("EVAL"));
    output_word(output, SPAN(HEALTH_LUA));
    output_number(output, key_count);
    for (size_t i = 0; i < key_count; i++) {
        output_word(output, span_of(keys[i]));
    }
    output_word(output, span_of(keyspace->witness_key));
    output_number(output, request->nonce);
    output_number(output, (uint64_t)witness_ttl_ms(database));
    output_number(output, request->replaced_nonce);
    output_word(output, span_of(witness));
    output_number(output, (uint64_t)(witness_ttl_ms(database) - request->age_ms));
    output_number(output, request->reads_common_witness);
    output_word(output, span_of(keyspace->notes_key));
    output_word(output, span_of(list));
    output_number(output, request->list_confirmed);
    output_number(output, (uint64_t)request->clock_ms);
    output_word(output,
                (struct span){keyspace->id, request->offers_to_copy ? CLIENT_ID_LENGTH : 0});
    OUTPUT_WORDS(output, "INFO");
    OUTPUT_WORDS(output, "INFO", "commandstats");
}

static void read_lists(struct health *health, struct span text) {
    enum { DIGEST, SIZE, CONFIRMED, NOTED_MS, NUMBERS };
    for (uint64_t words[NUMBERS];
         health->list_count < LISTS_MAX && span_take_numbers(&text, words, NUMBERS);) {
        if (words[DIGEST] <= UINT32_MAX && words[SIZE] <= REDLOCK_NODES_MAX &&
            words[CONFIRMED] <= words[SIZE] && words[NOTED_MS] <= INT64_MAX) {
            health->lists[health->list_count++] =
                (struct list_note){(uint32_t)words[DIGEST], (uint32_t)words[SIZE],
                                   (uint32_t)words[CONFIRMED], (int64_t)words[NOTED_MS]};
        }
    }
}

bool health_read(struct health *health, uint32_t database, struct reply reply) {
    const struct value *values = reply.values + 1;
    if (reply.count != 1 + ANSWERS || !reply_is_flat_array(reply) ||
        values[WITNESS_LEFT_MS].type != VALUE_INTEGER) {
        return false;
    }
    health->has_witness = values[WITNESS].type == VALUE_STRING;
    health->witness = witness_read(values[WITNESS].text);
    health->age_ms = witness_ttl_ms(database) - later(values[WITNESS_LEFT_MS].integer, 0);
    health->common_witness = witness_read(values[COMMON_WITNESS].text);
    span_copy(health->promotion_note, sizeof health->promotion_note, values[PROMOTION].text);
    read_lists(health, values[LISTS].text);
    health->is_copier = values[IS_COPIER].integer == 1;
    return true;
}

int64_t health_promoted_ms(const struct health *health) {
    enum { RUN_ID, RECEIVED, FORMER_ID, NOTED_MS, WORDS };
    struct span words[WORDS];
    const char *rest = health->promotion_note;
    for (size_t i = 0; i < WORDS; i++) {
        words[i] = (struct span){rest, strcspn(rest, " ")};
        rest += words[i].length + (rest[words[i].length] != '\0');
    }
    struct history noted = {.former_id = info_hashed_id(words[FORMER_ID])};
    uint64_t noted_ms = 0;
    span_to_number(words[RECEIVED], UINT64_MAX, &noted.received);
    span_to_number(words[NOTED_MS], (uint64_t)health->info.clock_us / 1000, &noted_ms);
    const bool is_latest = span_is(words[RUN_ID], health->info.run_id) &&
                           !history_shows_promotion(&noted, &health->info.history);
    return is_latest ? (int64_t)noted_ms : 0;
}
