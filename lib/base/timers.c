#include "base/timers.h"

#include <assert.h>
#include <stdlib.h>

#include "base/units.h"

static void place(struct timers *timers, uint32_t position, struct timer_entry entry) {
    timers->heap[position] = entry;
    entry.timer->position = position;
}

/* Moves the hole at `position` up or down to where `entry` belongs. */
static void settle(struct timers *timers, uint32_t position, struct timer_entry entry) {
    const struct timer_entry *heap = timers->heap;
    while (position > 0 && heap[(position - 1) / 2].due_ns > entry.due_ns) {
        place(timers, position, heap[(position - 1) / 2]);
        position = (position - 1) / 2;
    }
    for (uint32_t child = 2 * position + 1; child < timers->count; child = 2 * position + 1) {
        child += child + 1 < timers->count && heap[child + 1].due_ns < heap[child].due_ns;
        if (heap[child].due_ns >= entry.due_ns) {
            break;
        }
        place(timers, position, heap[child]);
        position = child;
    }
    place(timers, position, entry);
}

bool timers_add(struct timers *timers, struct timer *timer) {
    if (timers->count == timers->capacity) {
        const uint32_t capacity = timers->capacity * 2 + 15;
        struct timer_entry *heap =
            capacity <= INT32_MAX ? reallocarray(timers->heap, capacity, sizeof *heap) : NULL;
        if (heap == NULL) {
            return false;
        }
        timers->heap = heap;
        timers->capacity = capacity;
    }
    place(timers, timers->count++, (struct timer_entry){NEVER, timer});
    return true;
}

void timers_set(struct timers *timers, struct timer *timer, int64_t due_ns) {
    assert(timers->heap[timer->position].timer == timer);
    if (timers->heap[timer->position].due_ns != due_ns) {
        settle(timers, timer->position, (struct timer_entry){due_ns, timer});
    }
}

void timers_remove(struct timers *timers, struct timer *timer) {
    assert(timers->heap[timer->position].timer == timer);
    const struct timer_entry last = timers->heap[--timers->count];
    if (last.timer != timer) {
        settle(timers, timer->position, last);
    }
}

int64_t timers_next_ns(const struct timers *timers) {
    return timers->count == 0 ? NEVER : timers->heap[0].due_ns;
}

void timers_destroy(struct timers *timers) {
    assert(timers->count == 0);
    free(timers->heap);
}
