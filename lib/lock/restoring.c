#include "lock/restoring.h"

/* What is in the way is mostly an attempt that has yet to learn of the birth. */
enum { REFUSALS_MAX = 6 };
static const int64_t first_pause_ns = 10 * NS_PER_MS;

void restoring_note_lease(struct lock *lock, int64_t start_ns) {
    struct restoring *restoring = &lock->holding.restoring;
    const struct round *round = ROUND(lock);
    restoring->backers = round->yes & round->voters;
    restoring->unanswered = 0;
    restoring->lease_round = round->id;
    restoring->lease_start_ns = start_ns;
    FOR_EACH_NODE (node, restoring->backers) {
        restoring_note_vote(lock, node);
    }
}

void restoring_note_vote(struct lock *lock, uint32_t node) {
    struct restoring *restoring = &lock->holding.restoring;
    const struct round *round = ROUND(lock);
    if (round->id != restoring->lease_round || !nodeset_has(round->yes & round->voters, node)) {
        return;
    }
    restoring->backers |= nodeset_of(node);
    if (round->nodes->at[node].reborn_ns >= restoring->lease_start_ns) {
        restoring_note_births(lock, nodeset_of(node));
    }
}

void restoring_note_births(struct lock *lock, nodeset nodes) {
    struct restoring *restoring = &lock->holding.restoring;
    restoring->due |= nodes & restoring->backers;
    restoring->refusals = 0;
    restoring->retry_ns = 0;
    task_changed(TASK(lock));
}

static int64_t in_time_until_ns(const struct lock *lock, uint32_t node) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    return nodes->at[node].birth.earliest_ns + nodes->least_guard_ns;
}

/* A round then shows whether the lock still stands on enough of the others. */
static void drop_backer(struct lock *lock, uint32_t node) {
    lock->holding.restoring.backers &= ~nodeset_of(node);
    lock->holding.restoring.due &= ~nodeset_of(node);
    ROUND(lock)->request.carried &= ~nodeset_of(node);
    lock->holding.must_look = true;
}

uint32_t restoring_ttl_ms(const struct lock *lock, int64_t now_ns) {
    const int64_t left_ms = validity_left_ns(&lock->valid_until_ns, now_ns) / NS_PER_MS + 3;
    return (uint32_t)(left_ms * 1000000 / (1000000 - lock->locks->drift_ppm));
}

static bool put_back(struct lock *lock, uint32_t node, int64_t now_ns) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    struct command command =
        lock_command(lock, lock->steps->heal, restoring_ttl_ms(lock, now_ns), lock->handle.fence);
    command.restores = true;
    lock_name_waiter(lock);
    lock->holding.granted &= ~nodeset_of(node);
    return nodeset_has(nodes->usable, node) && nodes->at[node].pipeline.count < BACKLOG_MAX / 2 &&
           round_send_after(ROUND(lock), node, command);
}

int64_t restoring_decide(struct lock *lock, int64_t now_ns) {
    struct restoring *restoring = &lock->holding.restoring;
    restoring->due &= restoring->backers;
    FOR_EACH_NODE (node, now_ns >= restoring->retry_ns ? restoring->due & ~restoring->sent : 0) {
        const nodeset self = nodeset_of(node);
        if (now_ns >= in_time_until_ns(lock, node)) {
            /* It still backs the lease if it has kept the key, which a round will show. */
            restoring->due &= ~self;
            restoring->backers &= ~(restoring->unanswered & self);
            lock->holding.must_look = true;
        } else if (put_back(lock, node, now_ns)) {
            restoring->due &= ~self;
            restoring->unanswered &= ~self;
            restoring->sent |= self;
        }
    }
    if ((restoring->due & ~restoring->sent) == 0) {
        return NEVER;
    }
    return restoring->retry_ns > now_ns ? restoring->retry_ns : now_ns + 5 * first_pause_ns;
}

void restoring_answered(struct lock *lock, uint32_t node, const struct answer *answer) {
    struct restoring *restoring = &lock->holding.restoring;
    const nodeset self = nodeset_of(node);
    /* The check that came with the answer is the latest that the node has had. */
    const int64_t now_ns = ROUND(lock)->nodes->at[node].checked_ns;
    restoring->sent &= ~self;
    task_changed(TASK(lock));
    if (!nodeset_has(restoring->backers, node)) {
        return;
    }
    const uint32_t backer_count = nodeset_count(restoring->backers);
    assert(backer_count > 0);
    if (answer->cause == REDLOCK_NODE_OK && now_ns < in_time_until_ns(lock, node)) {
        ROUND(lock)->no &= ~self;
    } else if (answer->cause == REDLOCK_NODE_OK ||
               restoring->refusals >= REFUSALS_MAX * backer_count) {
        drop_backer(lock, node);
    } else {
        restoring->due |= self;
        restoring->unanswered |= answer->cause != REDLOCK_NODE_ABSENT ? self : 0;
        restoring->retry_ns = now_ns + (first_pause_ns << (restoring->refusals / backer_count));
        restoring->refusals++;
    }
}
