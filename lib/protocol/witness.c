#include "protocol/witness.h"

#include <inttypes.h>

enum { SOURCE, SURVIVED, REPLICAS, RUN_ID, FORMER_ID, RECEIVED, EVICTIONS, SWAPS, RESET, NUMBERS };

int64_t witness_ttl_ms(uint32_t database) {
    return 5 * AGE_MAX_MS * (1 + database % 1024);
}

struct witness witness_read(struct span value) {
    struct witness witness = {0};
    uint64_t numbers[NUMBERS];
    if (span_take_numbers(&value, &witness.nonce, 1) &&
        span_take_numbers(&value, numbers, NUMBERS) && numbers[SOURCE] <= REDLOCK_AGE_INIT) {
        witness.is_settled = true;
        witness.source = (redlock_age_source)numbers[SOURCE];
        witness.has_survived = numbers[SURVIVED] != 0;
        witness.replicas = numbers[REPLICAS];
        witness.history =
            (struct history){numbers[RUN_ID],    numbers[FORMER_ID], numbers[RECEIVED],
                             numbers[EVICTIONS], numbers[SWAPS],     numbers[RESET] != 0};
    }
    return witness;
}

void witness_write(const struct witness *witness, struct text *text) {
    const struct history *history = &witness->history;
    text_add(text, "%" PRIu64 " ", witness->nonce);
    if (witness->is_settled) {
        text_add(text,
                 "%u %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
                 " %d ",
                 (unsigned)witness->source, witness->has_survived, witness->replicas,
                 history->run_id, history->former_id, history->received, history->evictions,
                 history->swaps, history->may_hide_evictions);
    }
}

bool history_shows_promotion(const struct history *before, const struct history *now) {
    return (now->received != 0 && now->received != before->received) ||
           (now->former_id != 0 && now->former_id != before->former_id);
}

bool history_is_unbroken(const struct history *before, const struct history *now) {
    return now->run_id == before->run_id && !history_shows_promotion(before, now) &&
           now->evictions == before->evictions && now->swaps == before->swaps &&
           (!now->may_hide_evictions || before->may_hide_evictions);
}
