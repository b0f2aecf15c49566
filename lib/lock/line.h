/* A client's waiters for one key form a line, and only the first of them talks to the nodes, but
 * for readers that go in together. `lines` is a tsearch tree of each key's first. */
#pragma once

#include "base/list.h"
#include "base/text.h"

struct place {
    const struct span *key;
    struct list link; /* a ring: the last comes before the first */
    bool is_first;
};

/* Returns the first in the line, which may be this one. NULL without memory. It keeps `key`. */
struct place *line_join(void **lines, struct place *place, const struct span *key);

/* Returns the place that has become the first by this, if any. */
struct place *line_leave(void **lines, struct place *place);

/* NULL if nobody waits for the key. */
struct place *line_first(void *const *lines, struct span key);
