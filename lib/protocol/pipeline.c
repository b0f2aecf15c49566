#include "protocol/pipeline.h"

#include <assert.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 16, CAPACITY_MAX = 1 << 30 };

bool pipeline_make_room(struct pipeline *pipeline, uint32_t slots) {
    assert(slots <= FIRST_CAPACITY);
    if (pipeline->count + pipeline->reserved + slots <= pipeline->capacity) {
        return true;
    }
    const uint32_t capacity = pipeline->capacity == 0 ? FIRST_CAPACITY : pipeline->capacity * 2;
    struct command *ring = capacity <= CAPACITY_MAX ? calloc(capacity, sizeof *ring) : NULL;
    if (ring == NULL) {
        return false;
    }
    for (uint32_t i = 0; i < pipeline->count; i++) {
        ring[i] = *pipeline_at(pipeline, i);
    }
    free(pipeline->ring);
    pipeline->ring = ring;
    pipeline->capacity = capacity;
    pipeline->first = 0;
    return true;
}

void pipeline_push(struct pipeline *pipeline, const struct command *command) {
    assert(pipeline->count + pipeline->reserved < pipeline->capacity);
    *pipeline_at(pipeline, pipeline->count++) = *command;
    command->subject->references++;
}

void pipeline_shift(struct pipeline *pipeline) {
    assert(pipeline->sent > 0);
    subject_drop(pipeline_at(pipeline, 0)->subject);
    pipeline->sent--;
    pipeline->count--;
    /* Starting over when empty keeps a large ring's far pages untouched. */
    pipeline->first = pipeline->count == 0 ? 0 : pipeline->first + 1;
}

void pipeline_rewind(struct pipeline *pipeline) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pipeline->count; i++) {
        const struct command *command = pipeline_at(pipeline, i);
        if (command->op == OP_RELEASE || command->op == OP_LEAVE) {
            *pipeline_at(pipeline, kept++) = *command;
        } else {
            subject_drop(command->subject);
        }
    }
    pipeline->count = kept;
    pipeline->sent = 0;
}

void pipeline_destroy(struct pipeline *pipeline) {
    for (uint32_t i = 0; i < pipeline->count; i++) {
        subject_drop(pipeline_at(pipeline, i)->subject);
    }
    free(pipeline->ring);
    *pipeline = (struct pipeline){0};
}

void subject_drop(struct subject *subject) {
    assert(subject->references > 0);
    if (--subject->references == 0) {
        free(subject);
    }
}
