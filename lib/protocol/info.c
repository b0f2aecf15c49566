#include "protocol/info.h"

#include <string.h>

#include "base/units.h"
#include "protocol/keys.h"

/* What follows `start`, up to the next comma or the end of the line. */
static struct span field(struct span text, const char *start) {
    const char *found = span_find(text, start);
    if (found == NULL) {
        return span_of("");
    }
    struct span value = {found + strlen(start), 0};
    const size_t room = (size_t)(text.bytes + text.length - value.bytes);
    while (value.length < room && strchr(",\r", value.bytes[value.length]) == NULL) {
        value.length++;
    }
    return value;
}

/* 0 if it is missing or out of range. */
static uint64_t number(struct span text, const char *start, uint64_t most) {
    uint64_t value = 0;
    span_to_number(field(text, start), most, &value);
    return value;
}

uint64_t info_hashed_id(struct span id) {
    const bool is_none = id.length == 0 || span_starts_with(id, "00000000000000000000");
    return is_none ? 0 : UINT64_C(1) + fnv_hash(id);
}

static void keep(char *buffer, size_t size, struct span foreign) {
    struct text text = text_in(buffer, size);
    text_add_escaped(&text, foreign);
}

/* A replica that is still loading has not said that it follows, and so lags without limit. */
static void read_replicas(struct info *info, struct span text) {
    info->has_backlog = number(text, "\nrepl_backlog_active:", 1) == 1;
    for (const char *at = NULL; (at = span_find(text, ",state=")) != NULL;) {
        const bool is_online = span_is(field(text, ",state="), "online");
        text = (struct span){at + 1, (size_t)(text.bytes + text.length - at - 1)};
        info->replicas++;
        info->lag_s =
            later(info->lag_s, is_online ? (int64_t)number(text, ",lag=", INT32_MAX) : INT32_MAX);
    }
}

void info_read_stats(struct history *history, struct span text) {
    history->evictions = number(text, "\nevicted_keys:", UINT64_MAX);
    history->received = number(text, "\ntotal_net_repl_input_bytes:", UINT64_MAX);
}

void info_read(struct info *info, struct span text) {
    *info = (struct info){0};
    const struct span run_id = field(text, "\nrun_id:");
    keep(info->run_id, sizeof info->run_id, run_id);
    info->history.run_id = info_hashed_id(run_id);
    /* It is negative after the clock was set back, and is then read as 0. */
    info->has_uptime = field(text, "\nuptime_in_seconds:").length > 0;
    info->uptime_s =
        earlier((int64_t)number(text, "\nuptime_in_seconds:", INT64_MAX), AGE_MAX_MS / 1000);
    /* A time must fit in nanoseconds, with room for sums. */
    info->clock_us = (int64_t)number(text, "\nserver_time_usec:", INT64_MAX / 2 / NS_PER_US);
    info->lacks_append_only_file = span_is(field(text, "\naof_enabled:"), "0");

    const struct span policy = field(text, "\nmaxmemory_policy:");
    keep(info->eviction_policy, sizeof info->eviction_policy, policy);
    info->has_eviction_policy = policy.length > 0 && !span_is(policy, "noeviction");
    info->has_memory_limit = !span_is(field(text, "\nmaxmemory:"), "0");

    read_replicas(info, text);
    info_read_stats(&info->history, text);
    info->history.former_id = info_hashed_id(field(text, "\nmaster_replid2:"));
    /* Redis 7 also gets a former id from a snapshot, so there it proves nothing alone. */
    const bool is_redis_6 = field(text, "\ntotal_net_repl_input_bytes:").length == 0;
    info->was_replica = info->history.received != 0 || (is_redis_6 && info->history.former_id != 0);
}

void info_read_commands(struct info *info, struct span text) {
    info->history.swaps = number(text, "\ncmdstat_swapdb:calls=", UINT32_MAX);
    info->flushes = number(text, "\ncmdstat_flushall:calls=", UINT32_MAX) +
                    number(text, "\ncmdstat_flushdb:calls=", UINT32_MAX);
    /* A replica that never reached its primary has received nothing, but a command promoted it. */
    info->was_replica |= number(text, "\ncmdstat_replicaof:calls=", UINT32_MAX) != 0 ||
                         number(text, "\ncmdstat_slaveof:calls=", UINT32_MAX) != 0;
    /* Redis 6 does not tell one use of CONFIG from another. */
    const bool was_reset = number(text, "\ncmdstat_config|resetstat:calls=", UINT32_MAX) != 0 ||
                           number(text, "\ncmdstat_config:calls=", UINT32_MAX) != 0;
    info->history.may_hide_evictions = was_reset && info->has_eviction_policy;
    info->is_untouched = text.length > 0 && info->flushes == 0 && info->history.swaps == 0 &&
                         info->history.evictions == 0 && !was_reset;
}
