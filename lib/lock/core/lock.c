#include "lock/core/lock.h"

#include <assert.h>
#include <inttypes.h>

enum { NAME_SHOWN_MAX = 100 };

#define BIT(state) (1U << (state))

void lock_enter(struct lock *lock, enum lock_state state) {
    enum {
        ACQUIRING = BIT(LOCK_GRANTED + 1) - 1,
        VOTING = BIT(LOCK_ATTEMPTING) | BIT(LOCK_SECURING)
    };
    static const uint32_t comes_from[] = {
        [LOCK_BEHIND] = BIT(LOCK_PAUSED),
        [LOCK_PAUSED] = ACQUIRING & ~BIT(LOCK_PAUSED),
        [LOCK_QUEUED] = BIT(LOCK_PAUSED),
        [LOCK_TICKETING] = BIT(LOCK_QUEUED),
        [LOCK_POLLING] = BIT(LOCK_QUEUED),
        [LOCK_ATTEMPTING] = BIT(LOCK_QUEUED),
        [LOCK_SECURING] = BIT(LOCK_ATTEMPTING),
        [LOCK_GRANTED] = VOTING,
        [LOCK_HELD] = BIT(LOCK_GRANTED),
        [LOCK_LOST] = BIT(LOCK_HELD),
        [LOCK_FAILED] = ACQUIRING,
        [LOCK_DETACHING] = BIT(LOCK_HELD),
        [LOCK_RELEASING] = BIT(LOCK_HELD) | BIT(LOCK_LOST),
        [LOCK_RELEASED] = ACQUIRING | BIT(LOCK_FAILED) | BIT(LOCK_DETACHING) | BIT(LOCK_RELEASING),
    };
    assert((comes_from[state] & BIT(lock->state)) != 0);
    (void)comes_from;
    lock->locks->held_count += (state == LOCK_HELD) - (lock->state == LOCK_HELD);
    lock->state = state;
}

void lock_poll(struct lock *lock, struct command command, int64_t now_ns) {
    lock_enter(lock, LOCK_POLLING);
    round_open(ROUND(lock), (struct request){.op = command.op,
                                             .deadline_ns = now_ns + lock_timeout_ns(lock),
                                             .born_before_ns = NEVER,
                                             .keeps_causes = lock->acquiring.tried});
    round_send(ROUND(lock), ALL_NODES, command);
}

int64_t lock_guard_end_ns(const struct lock *lock) {
    const struct round *round = ROUND(lock);
    return nodes_guard_end_ns(round->nodes, round->nodes->usable & round->reachable,
                              lock_guard_ns(lock));
}

void add_key(struct text *text, const char *noun, struct span key) {
    const bool cut = key.length > NAME_SHOWN_MAX;
    text_add(text, "%s \"", noun);
    text_add_escaped(text, (struct span){key.bytes, cut ? NAME_SHOWN_MAX : key.length});
    text_add(text, "%s\" ", cut ? "..." : "");
}

void lock_add_key(const struct lock *lock, const char *noun, struct text *text) {
    char buffer[SLOT_KEY_SIZE];
    add_key(text, noun, topic_key(TOPIC(lock), TOPIC(lock)->slot, buffer));
}

void lock_meet_key(const struct lock *lock, uint64_t left_ms) {
    struct locks *locks = lock->locks;
    /* What has no more left than an offer may be one. */
    if (left_ms > OFFER_MS && ms_to_ns(left_ms) > lock_guard_ns(lock) &&
        !locks->scheduler->nodes.guard_off && locks->uncovered[0] == '\0') {
        struct text text = TEXT_IN(locks->uncovered);
        lock_add_key(lock, "lock", &text);
        text_add(&text,
                 "is held for %" PRIu64 " ms more, beyond our restart guard of %" PRId64 " ms",
                 left_ms, lock_guard_ns(lock) / NS_PER_MS);
    }
}
