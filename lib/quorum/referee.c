#include "quorum/referee.h"

/* A replica reports once a second, and the server counts its lag in whole seconds. */
enum { USUAL_LAG_S = 1 };

#define ASK_INTERVAL_NS (1500 * NS_PER_MS)

_Static_assert(2 * ASK_INTERVAL_NS < HANDOVER_NS, "one question may fail");
_Static_assert((USUAL_LAG_S + 2) * NS_PER_S < HANDOVER_NS, "a word lasts until the next ping");

void referee_forget(struct referee *referee) {
    if (!referee->is_outside) {
        *referee = (struct referee){0};
    }
}

void referee_take_health(struct referee *referee, const struct health *health, int64_t asked_ns) {
    if (referee->is_outside) {
        return;
    }
    const struct info *info = &health->info;
    const uint64_t known =
        health->witness.replicas > info->replicas ? health->witness.replicas : info->replicas;
    referee->replicas = !info->has_backlog          ? 0
                        : known > referee->replicas ? known
                                                    : referee->replicas;
    referee->is_needed = info->has_backlog;
    referee->asks_address =
        info->has_backlog &&
        (info->replicas == 0 || info->replicas < referee->replicas || info->lag_s > USUAL_LAG_S);
    if (!referee->asks_address) {
        const int64_t lag_ns = info->has_backlog ? (info->lag_s + 1) * NS_PER_S : 0;
        referee->word_ns = later(referee->word_ns, asked_ns - lag_ns);
        referee->ask_ns = asked_ns;
    }
}

void referee_take_connection(struct referee *referee, int64_t connected_ns, int64_t now_ns) {
    if (referee->is_outside) {
        return;
    }
    referee->word_ns = later(referee->word_ns, connected_ns);
    referee->ask_ns = later(connected_ns + ASK_INTERVAL_NS, now_ns + NS_PER_MS);
}
