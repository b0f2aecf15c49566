#include "lock/rival.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/keys.h"

struct rival {
    redlock_verdict verdict;
    int64_t since_ns; /* on our steady clock */
    size_t owner_length;
    char owner[REDLOCK_OWNER_MAX];
};

void rival_forget(struct lock *lock) {
    free(lock->rival);
    lock->rival = NULL;
}

static void keep(struct lock *lock, const struct rival *rival) {
    lock->rival = lock->rival != NULL ? lock->rival : malloc(sizeof *rival);
    if (lock->rival != NULL) {
        *lock->rival = *rival;
    }
}

void rival_copy(struct lock *lock, const struct lock *leader) {
    if (leader != lock && leader->rival != NULL) {
        keep(lock, leader->rival);
    }
}

bool rival_holds(const struct answer *answer) {
    struct span text = answer->text;
    uint64_t verdict = REDLOCK_VERDICT_HELD;
    return text.length == 0 || !span_take_numbers(&text, &verdict, 1) ||
           verdict == REDLOCK_VERDICT_HELD || verdict == REDLOCK_VERDICT_SHARED;
}

/* Boyer and Moore's majority vote, so that a stale key on one node does not get the blame. */
void rival_note(struct lock *lock, const struct answer *answer) {
    struct attempt *attempt = &lock->acquiring.attempt;
    const uint32_t hash = fnv_hash(answer->text);
    if (attempt->rival_lead > 0) {
        attempt->rival_lead =
            hash == attempt->rival_hash ? attempt->rival_lead + 1 : attempt->rival_lead - 1;
        if (attempt->rival_lead == 0) {
            rival_forget(lock);
        }
        return;
    }
    attempt->rival_hash = hash;
    attempt->rival_lead = 1;
    struct span owner = answer->text;
    uint64_t numbers[2];
    if (owner.length == 0 || !span_take_numbers(&owner, numbers, 2) ||
        (owner.length == 0 && numbers[0] == REDLOCK_VERDICT_HELD)) {
        rival_forget(lock);
        return;
    }
    const uint64_t held_ms = attempt->wall_ms > numbers[1] ? attempt->wall_ms - numbers[1] : 0;
    struct rival rival = {.verdict = (redlock_verdict)numbers[0],
                          .since_ns = attempt->start_ns - ms_to_ns(held_ms),
                          .owner_length =
                              owner.length < REDLOCK_OWNER_MAX ? owner.length : REDLOCK_OWNER_MAX};
    memcpy(rival.owner, owner.bytes, rival.owner_length);
    keep(lock, &rival);
}

void rival_describe(const struct lock *lock, int64_t now_ns, struct text *text) {
    const struct rival *rival = lock->rival;
    if (rival == NULL) {
        return;
    }
    text_add(text, ", %s", redlock_verdict_name(rival->verdict));
    if (rival->owner_length > 0) {
        text_add(text, "%s \"",
                 rival->verdict == REDLOCK_VERDICT_BROKEN    ? " but not yet let go by"
                 : rival->verdict == REDLOCK_VERDICT_RESTING ? " after a hold by"
                                                             : " by");
        text_add_escaped(text, (struct span){rival->owner, rival->owner_length});
        text_add(text, "\", who took it %" PRId64 " s ago", (now_ns - rival->since_ns) / NS_PER_S);
    }
}
