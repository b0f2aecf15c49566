/* Keeps what a break or a watch has said, for a timeline to look at. */
#pragma once

#include "timeline.h"

static struct {
    char log[256]; /* each summary's verdict and owner */
    redlock_summary latest;
    int64_t at_ms;
    uint32_t count;
    bool is_over;
    redlock_status result;
} seen;

static inline void on_summary(const redlock_summary *summary, redlock_status status, void *data) {
    (void)data;
    seen.is_over = summary == NULL;
    seen.result = status;
    if (summary != NULL) {
        struct text text = text_in(seen.log + strlen(seen.log), sizeof seen.log - strlen(seen.log));
        text_add(&text, "%s %s;", redlock_verdict_name(summary->verdict), summary->owner);
        seen.latest = *summary;
        seen.at_ms = now_ms();
        seen.count++;
    }
}
