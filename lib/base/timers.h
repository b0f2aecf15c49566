/* A binary heap of deadlines. Only adding needs memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timer {
    uint32_t position;
};

struct timer_entry {
    int64_t due_ns;
    struct timer *timer;
};

struct timers {
    struct timer_entry *heap; /* the earliest is first */
    uint32_t count;
    uint32_t capacity;
};

/* The new timer is never due. */
bool timers_add(struct timers *timers, struct timer *timer);
void timers_set(struct timers *timers, struct timer *timer, int64_t due_ns);
void timers_remove(struct timers *timers, struct timer *timer);
int64_t timers_next_ns(const struct timers *timers);
void timers_destroy(struct timers *timers);
