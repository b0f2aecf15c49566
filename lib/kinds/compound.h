/* A lock that is made of plain ones, its parts. Each kind seeks its parts in its own way. From the
 * grant on all kinds are alike, and that is what this file does. */
#pragma once

#include "lock/lock.h"

enum compound_state {
    COMPOUND_SEEKING,
    COMPOUND_HELD,
    COMPOUND_LOST,
    COMPOUND_FAILED,
    COMPOUND_RELEASING,
};

struct compound {
    redlock_lock handle; /* comes first */
    const struct seeker *seeker;
    struct locks *locks;
    struct span prefix;      /* of its parts' names */
    redlock_options options; /* of its parts */
    char owner[REDLOCK_OWNER_MAX + 1];
    int64_t give_up_ns;
    bool renews;
    uint64_t max_hold_ms;
    uint64_t min_hold_ms;

    enum compound_state state;
    redlock_status status;
    bool is_ready;        /* the seeker has all the parts */
    atomic_bool is_valid; /* other threads may read the parts */
    bool is_extending;
    uint32_t awaited;      /* completions of parts */
    redlock_status result; /* the worst of those */
    uint32_t count;
    redlock_lock **parts; /* NULL where there is none yet */
};

struct seeker {
    /* Moves on after anything that has happened, and returns when it next has to. It ends in
     * compound_ready, which it must call each time, or in compound_fail. */
    int64_t (*seek)(struct compound *compound, int64_t now_ns);
    void (*add_name)(const struct compound *compound, struct text *text);

    /* The rest is for a kind that has rounds of its own, and may be NULL. */
    void (*start)(struct compound *compound, int64_t now_ns);
    void (*answered)(struct compound *compound, uint32_t node, const struct answer *answer);
    /* Lets go of all that it has but the parts. */
    void (*stop)(struct compound *compound, int64_t now_ns);
    /* The release of a part that it may have held has just been sent. */
    void (*vacated)(struct compound *compound);
};

/* `compound` is the start of a zeroed allocation, which it takes over. False without memory. */
bool compound_begin(struct compound *compound, const struct seeker *seeker,
                    const struct lock_request *request, struct span key);

/* Asks for a part, whose events make the compound seek again. False without memory. */
bool compound_request(struct compound *compound, uint32_t index, struct span name, uint64_t wait_ms,
                      int64_t now_ns);

/* Releases a part, if it is there. */
void compound_drop(struct compound *compound, uint32_t index, int64_t now_ns);

/* Counts a part's extend or raise as awaited if it has `started`, and else as its result. */
void compound_await(struct compound *compound, redlock_lock *part, redlock_status started);

/* These two return NEVER, for `seek` to pass on. */
int64_t compound_ready(struct compound *compound);
int64_t compound_fail(struct compound *compound, redlock_status status, int64_t now_ns);

/* Whole milliseconds until then, as a `wait_ms`. */
static inline uint64_t wait_ms_until(int64_t end_ns, int64_t now_ns) {
    return (uint64_t)((later(end_ns - now_ns, 0) + NS_PER_MS - 1) / NS_PER_MS);
}
