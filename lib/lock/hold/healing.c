#include "lock/hold/healing.h"

/* A caller that retries without a pause leaves the key free at no moment. So a heal that finds it
 * taken goes to the head of the queue, and comes back for the offer that that caller's release
 * leaves. No pause is as long as an offer. */
static const uint16_t pauses_ms[] = {10, 40, 160, 320};

/* Between tries at a backer that cannot be asked just now. */
static const int64_t wait_ns = 50 * NS_PER_MS;

void healing_note_lease(struct lock *lock, int64_t start_ns) {
    struct healing *healing = &lock->holding.healing;
    const struct round *round = ROUND(lock);
    healing->backers = healing->unanswered = 0;
    healing->lease_round = round->id;
    healing->lease_start_ns = start_ns;
    FOR_EACH_NODE (node, round->yes) {
        healing_note_vote(lock, node);
    }
}

void healing_note_vote(struct lock *lock, uint32_t node) {
    struct healing *healing = &lock->holding.healing;
    const struct round *round = ROUND(lock);
    if (round->id != healing->lease_round || !nodeset_has(round->yes & round->voters, node)) {
        return;
    }
    healing->backers |= nodeset_of(node);
    if (round->nodes->at[node].reborn_ns >= healing->lease_start_ns) {
        healing_note_births(lock, nodeset_of(node));
    }
}

static void make_due(struct healing *healing, nodeset nodes) {
    if (nodes != 0) {
        healing->due |= nodes;
        healing->retries = 0;
    }
}

void healing_note_births(struct lock *lock, nodeset nodes) {
    make_due(&lock->holding.healing, nodes & lock->holding.healing.backers);
    task_changed(TASK(lock));
}

/* Others go by the age of its record, on clocks that may run faster than ours or the node's. What
 * it has done while that age was small was in time, however long a crowd has delayed the answer. */
static int64_t in_time_until_ns(const struct lock *lock, uint32_t node) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    const struct birth *birth = &nodes->at[node].birth;
    const int64_t drift_ns = nodes->least_guard_ns / 1000000 * lock->locks->drift_ppm;
    const bool has_sound_age = birth->fits && birth->earliest_ns != LONG_AGO;
    return later(birth->earliest_ns, has_sound_age ? birth->shown_ns : LONG_AGO) +
           nodes->least_guard_ns - drift_ns;
}

/* A round then shows whether the lock still stands on enough of the others. */
static void drop_backers(struct lock *lock, nodeset nodes) {
    const nodeset dropped = lock->holding.healing.backers & nodes;
    lock->holding.must_poll |= dropped != 0;
    lock->holding.healing.backers &= ~dropped;
    /* A vote from before the birth would make it a backer again. */
    ROUND(lock)->voters &= ~dropped;
    ROUND(lock)->request.carried &= ~nodes;
}

/* The node refuses to overwrite under another birth, and once the window is over by its own clock,
 * which may run slow. So a command that lands late does no harm. */
static void allow_overwrite(const struct lock *lock, uint32_t node, int64_t valid_until_ns,
                            struct overwrite *overwrite) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    const struct birth *birth = &nodes->at[node].birth;
    const int64_t window_ms =
        earlier(valid_until_ns - birth->shown_ns, nodes->least_guard_ns) / NS_PER_MS;
    if (birth->fits && window_ms > 0) {
        overwrite->nonce = birth->nonce;
        overwrite->window_ms = (uint16_t)(window_ms * (1000000 - lock->locks->drift_ppm) / 1000000);
    }
}

static bool send_heal(struct lock *lock, uint32_t node, int64_t now_ns) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    const int64_t left_ns = validity_left_ns(&lock->valid_until_ns, now_ns);
    const uint32_t ttl_ms = locks_ttl_ms(lock->locks, left_ns);
    struct command command = lock_command(lock, lock->steps->heal, ttl_ms, lock->handle.fence);
    if (nodeset_has(lock->holding.healing.backers, node)) {
        allow_overwrite(lock, node, now_ns + left_ns,
                        TOPIC(lock)->is_reader ? &command.reader.overwrite
                                               : &command.writer.overwrite);
    }
    lock_name_waiter(lock);
    lock->holding.granted &= ~nodeset_of(node);
    return nodeset_has(nodes->usable, node) && nodes->at[node].pipeline.count < BACKLOG_MAX / 2 &&
           round_send_after(ROUND(lock), node, command);
}

static void heal(struct lock *lock, uint32_t node, int64_t now_ns) {
    struct healing *healing = &lock->holding.healing;
    const nodeset self = nodeset_of(node);
    const bool is_backer = nodeset_has(healing->backers, node);
    if (is_backer && now_ns >= in_time_until_ns(lock, node)) {
        /* It still backs the lease if it has kept the key, which a round will show. */
        healing->backers &= ~(healing->unanswered & self);
        lock->holding.must_poll = true;
    } else if (send_heal(lock, node, now_ns)) {
        healing->unanswered &= ~self;
        healing->sent |= self;
    } else if (is_backer) {
        return;
    }
    healing->due &= ~self;
    healing->refused &= ~self;
}

static void take_lacking(struct lock *lock) {
    struct round *round = ROUND(lock);
    if (round->request.op == lock->steps->extend && round->won) {
        const nodeset lacking = round->no & ~healing_awaited(lock);
        lock->holding.healing.backers &= ~lacking;
        make_due(&lock->holding.healing, lacking);
        round->no &= ~lacking;
    }
}

static void plan_retry(struct lock *lock, int64_t now_ns) {
    struct healing *healing = &lock->holding.healing;
    if (healing->refused == 0) {
        healing->retry_ns = 0;
    } else if (healing->retry_ns != 0 && now_ns >= healing->retry_ns) {
        healing->due |= healing->refused;
        healing->refused = 0;
        healing->retry_ns = 0;
    } else if (healing->retry_ns == 0 && healing->retries < COUNT_OF(pauses_ms)) {
        healing->retry_ns = now_ns + ms_to_ns(pauses_ms[healing->retries++]);
    } else if (healing->retry_ns == 0) {
        drop_backers(lock, healing->refused);
        healing->refused = 0;
    }
}

int64_t healing_decide(struct lock *lock, int64_t now_ns) {
    struct healing *healing = &lock->holding.healing;
    take_lacking(lock);
    plan_retry(lock, now_ns);
    FOR_EACH_NODE (node, healing->due & ~healing->sent) {
        heal(lock, node, now_ns);
    }
    return earlier(healing->retry_ns != 0 ? healing->retry_ns : NEVER,
                   (healing->due & ~healing->sent) != 0 ? now_ns + wait_ns : NEVER);
}

void healing_answered(struct lock *lock, uint32_t node, const struct answer *answer) {
    struct healing *healing = &lock->holding.healing;
    const nodeset self = nodeset_of(node);
    healing->sent &= ~self;
    task_changed(TASK(lock));
    if (answer->cause != REDLOCK_NODE_OK) {
        healing->refused |= self;
        healing->unanswered |= answer->cause != REDLOCK_NODE_ABSENT ? self : 0;
    } else if (node_heard_ns(&ROUND(lock)->nodes->at[node]) < in_time_until_ns(lock, node)) {
        ROUND(lock)->no &= ~self;
    } else {
        drop_backers(lock, self);
    }
}
