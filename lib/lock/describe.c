#include "lock/describe.h"

#include <inttypes.h>

#include "lock/acquiring.h"

enum { NAME_SHOWN_MAX = 100 };

static void describe_state(const struct lock *lock, int64_t now_ns, struct text *text) {
    if (lock->state == LOCK_HELD) {
        text_add(text, "is held for %" PRId64 " ms more%s",
                 validity_left_ns(&lock->valid_until_ns, now_ns) / NS_PER_MS,
                 lock->status != REDLOCK_OK ? ", and was not extended" : "");
        return;
    }
    text_add(text, "%s",
             lock_is_acquiring(lock)      ? "is awaited"
             : lock->state == LOCK_FAILED ? "was not acquired"
             : lock->state == LOCK_LOST   ? "was lost"
                                          : "was released");
}

static void describe_guard(const struct lock *lock, int64_t now_ns, struct text *text) {
    const int64_t end_ns = lock_guard_end_ns(lock);
    const int64_t left_ns = end_ns == NEVER ? lock_guard_ns(lock) : later(end_ns - now_ns, 0);
    text_add(text,
             "; the restart guard ends in %" PRId64
             " ms, and restart_guard_off turns it off for new test nodes",
             (left_ns + NS_PER_MS - 1) / NS_PER_MS);
}

void lock_describe(const struct lock *lock, int64_t now_ns, struct text *text) {
    const struct span key = TOPIC(lock)->key;
    const bool cut = key.length > NAME_SHOWN_MAX;
    text_add(text, "lock \"");
    text_add_escaped(text, (struct span){key.bytes, cut ? NAME_SHOWN_MAX : key.length});
    text_add(text, "%s\" ", cut ? "..." : "");
    describe_state(lock, now_ns, text);

    const struct lock *leader = acquiring_leader(lock);
    if (leader->status != REDLOCK_OK) {
        text_add(text, ": %s", redlock_status_name(leader->status));
    }
    if (leader->status == REDLOCK_RESTARTED) {
        describe_guard(leader, now_ns, text);
    }
    const struct round *round = ROUND(leader);
    FOR_EACH_NODE (node, round->nodes->all) {
        const redlock_cause cause = (redlock_cause)round->causes[node];
        const char *detail = round->nodes->at[node].details[cause];
        text_add(text, "%s%s %s%s%s", node == 0 ? " [" : "; ", round->nodes->at[node].label,
                 redlock_cause_name(cause), detail[0] != '\0' ? ": " : "", detail);
    }
    text_add(text, "]");
}
