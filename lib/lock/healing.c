#include "lock/healing.h"

#include "lock/restoring.h"

/* A rival that retries without a pause leaves the key free at no moment. So a heal that finds it
 * taken goes to the head of the queue, and comes back for the offer that the rival's release
 * leaves. No pause is as long as an offer. */
static const uint16_t pauses_ms[] = {10, 40, 160, 320};

int64_t healing_decide(struct lock *lock, int64_t now_ns) {
    struct healing *healing = &lock->holding.healing;
    struct round *round = ROUND(lock);
    if (round->request.op != lock->steps->extend || !round->won) {
        return NEVER;
    }
    if (healing->retry_ns != 0 && now_ns >= healing->retry_ns) {
        healing->sent &= ~healing->refused;
        healing->refused = 0;
        healing->retry_ns = 0;
    }
    FOR_EACH_NODE (node,
                   round->no & round->nodes->usable & ~healing->sent & ~restoring_awaited(lock)) {
        const struct command command = lock_command(
            lock, lock->steps->heal,
            (uint32_t)later(lock->holding.round_ttl_ms, restoring_ttl_ms(lock, now_ns)),
            lock->handle.fence);
        lock->holding.granted &= ~nodeset_of(node);
        lock->holding.restoring.backers &= ~nodeset_of(node);
        lock_name_waiter(lock);
        healing->sent |= round_send_after(round, node, command) ? nodeset_of(node) : 0;
    }
    if (healing->refused != 0 && healing->retry_ns == 0 && healing->retries < COUNT_OF(pauses_ms)) {
        healing->retry_ns = now_ns + ms_to_ns(pauses_ms[healing->retries++]);
    }
    return healing->retry_ns != 0 ? healing->retry_ns : NEVER;
}

void healing_answered(struct lock *lock, uint32_t node, const struct answer *answer) {
    if (answer->cause == REDLOCK_NODE_ABSENT) {
        lock->holding.healing.refused |= nodeset_of(node);
        task_changed(TASK(lock));
    }
}
