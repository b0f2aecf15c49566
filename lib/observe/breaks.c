#include "observe/breaks.h"

#include <stdlib.h>
#include <string.h>

#include "observe/listing.h"
#include "observe/sealing.h"

struct breaks {
    struct observers *observers;
    redlock_summary_cb on_summary;
    void *data;
    redlock_break_options options;
    char owner[REDLOCK_OWNER_MAX + 1];
    bool is_free;
    bool has_slots;
    uint32_t next;
    uint32_t count;
    uint16_t slots[REDLOCK_SLOTS_MAX]; /* that are to be broken */
    size_t name_length;
    char name[REDLOCK_NAME_MAX + sizeof "#1023"];
};

static void on_broken(const redlock_summary *summary, redlock_status status, void *data);

static void go_on(struct breaks *breaks, redlock_status status) {
    status = breaks->observers->scheduler->closing ? REDLOCK_CLOSED : status;
    if (status == REDLOCK_OK && breaks->next < breaks->count) {
        struct text suffix = text_in(breaks->name + breaks->name_length, sizeof "#1023");
        if (breaks->has_slots) {
            text_add(&suffix, "#%u", breaks->slots[breaks->next]);
        }
        breaks->next++;
        const struct span name = {breaks->name, breaks->name_length + suffix.length};
        if (sealing_begin(breaks->observers, name, &breaks->options, on_broken, breaks)) {
            return;
        }
        status = REDLOCK_NO_MEMORY;
    }
    breaks->on_summary(NULL, status, breaks->data);
    free(breaks);
}

static void on_broken(const redlock_summary *summary, redlock_status status, void *data) {
    struct breaks *breaks = data;
    if (summary != NULL) {
        breaks->on_summary(summary, REDLOCK_OK, breaks->data);
    } else {
        go_on(breaks, status);
    }
}

static void on_listed(const redlock_summary *summary, redlock_status status, void *data) {
    struct breaks *breaks = data;
    const size_t skipped = breaks->name_length + 1;
    uint64_t slot = 0;
    if (summary == NULL) {
        /* If no slot is that owner's, a break of the last one says whose it is. */
        breaks->count = breaks->count > 0 ? breaks->count : 1;
        go_on(breaks, status == REDLOCK_NO_MEMORY ? status : REDLOCK_OK);
    } else if (summary->name_length < skipped) {
        breaks->is_free = summary->verdict == REDLOCK_VERDICT_FREE;
    } else if (breaks->is_free && summary->slots != 0 && breaks->count < REDLOCK_SLOTS_MAX &&
               span_to_number(
                   (struct span){summary->name + skipped, summary->name_length - skipped},
                   REDLOCK_SLOTS_MAX - 1, &slot)) {
        breaks->has_slots = true;
        breaks->slots[breaks->count] = (uint16_t)slot;
        breaks->count += breaks->owner[0] == '\0' || strcmp(breaks->owner, summary->owner) == 0;
    }
}

bool breaks_begin(struct observers *observers, struct span name,
                  const redlock_break_options *options, redlock_summary_cb on_summary, void *data) {
    struct breaks *breaks = malloc(sizeof *breaks);
    if (breaks == NULL) {
        return false;
    }
    *breaks = (struct breaks){.observers = observers,
                              .on_summary = on_summary,
                              .data = data,
                              .options = *options,
                              .name_length = name.length};
    memcpy(breaks->name, name.bytes, name.length);
    span_copy(breaks->owner, sizeof breaks->owner, span_of(options->owner));
    breaks->options.owner = breaks->owner;
    if (!listing_begin_name(observers, name, on_listed, breaks)) {
        free(breaks);
        return false;
    }
    return true;
}
