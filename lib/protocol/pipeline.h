/* One node's commands, in the order in which it must run them, until it has answered them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/command.h"

struct pipeline {
    struct command *ring;
    uint32_t capacity; /* zero or a power of two */
    uint32_t first;
    uint32_t count;
    uint32_t sent;     /* this many of the oldest are on the wire */
    uint32_t reserved; /* slots promised to cleanups, which must work without memory */
};

/* Makes sure that `slots` more commands can be pushed or reserved. */
bool pipeline_make_room(struct pipeline *pipeline, uint32_t slots);

/* Needs room. Holds a reference to the command's subject until it is dropped. */
void pipeline_push(struct pipeline *pipeline, const struct command *command);

/* Drops the oldest command, which has been answered. */
void pipeline_shift(struct pipeline *pipeline);

/* After a lost connection: keeps the cleanups, to be sent again, and drops the rest. */
void pipeline_rewind(struct pipeline *pipeline);

void pipeline_destroy(struct pipeline *pipeline);

/* Frees the subject's allocation with its last reference. */
void subject_drop(struct subject *subject);

static inline struct command *pipeline_at(const struct pipeline *pipeline, uint32_t index) {
    return &pipeline->ring[(pipeline->first + index) & (pipeline->capacity - 1)];
}
