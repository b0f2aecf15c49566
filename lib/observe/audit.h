/* Checks what only the nodes' keys can show: other node lists, and marks ahead of the clock. It
 * repeats each node's concerns with them. */
#pragma once

#include "observe/observer.h"

/* `guard_ms` is 0 if the guard is off. False without memory. */
bool audit_begin(struct observers *observers, uint64_t guard_ms, redlock_advice_cb on_advice,
                 void *data);

/* Says why fences are in danger, and returns true, if the mark is further ahead than the guard. */
bool audit_mark(uint64_t mark, uint64_t clock_us, uint64_t guard_ms, struct text *text);
