#include "protocol/health.h"

#include "base/units.h"
#include "scripts.h"

_Static_assert(sizeof HEALTH_LUA + KEY_MAX < HEALTH_SIZE_MAX, "room for the call");

void health_ask(struct output *output, const struct keyspace *keyspace, bool is_handshake) {
    OUTPUT_WORDS(output, "EVAL", HEALTH_LUA, "0", keyspace->marks_key, is_handshake ? "1" : "0");
}

bool health_read(struct health *health, struct reply reply) {
    const struct value *values = reply.values + 1;
    if (reply.count != 6 || !reply_is_flat_array(reply) || values[2].type != VALUE_INTEGER) {
        return false;
    }
    /* A time must fit in nanoseconds, with room for sums. */
    uint64_t clock_ms = 0;
    span_to_number(values[1].text, INT64_MAX / 2 / NS_PER_MS, &clock_ms);
    *health = (struct health){.clock_ms = (int64_t)clock_ms,
                              .promoted_ms = values[2].integer,
                              .has_marks = values[3].integer == 1,
                              .lacks_append_only_file = values[4].integer == 1};
    struct text run_id = TEXT_IN(health->run_id);
    text_add_escaped(&run_id, values[0].text);
    return true;
}
