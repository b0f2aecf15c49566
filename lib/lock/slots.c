#include "lock/slots.h"

#include <string.h>

#include "base/jitter.h"
#include "lock/attempt.h"

enum {
    NO_SLOT = REDLOCK_SLOTS_MAX,
    WINDOW = 32, /* slots that a search reads before it reads all */
    MISSES_MAX = 3,
    EAGER_LOOKS = 3, /* they span the life of an offer */
};

/* For the other nodes' offers, where those so far name no slot on a quorum. */
static const int64_t grace_ns = 10 * NS_PER_MS;

struct search {
    uint32_t next;  /* to try, or NO_SLOT */
    uint32_t reach; /* how many slots its looks read, or 0 once it is over */
    uint32_t first; /* of those that the latest look has read */
    uint32_t misses;
    uint32_t eager_looks;
    bool has_signs;
    /* It has been taken out of queues, and its look is for a slot that was offered in its place. */
    bool is_owed;
    int64_t grace_end_ns;
    uint16_t offered[REDLOCK_NODES_MAX]; /* by the nodes that have made offers */
    struct tally {
        uint8_t free;
        uint8_t open; /* free or offered */
        bool is_tried;
    } slots[];
};

size_t slots_search_size(uint32_t slots) {
    return sizeof(struct search) + slots * sizeof(struct tally);
}

static uint32_t random_below(const struct lock *lock, uint32_t limit) {
    return jitter_below(&TASK(lock)->scheduler->jitter, limit);
}

void slots_begin(struct lock *lock, void *search) {
    lock->search = memset(search, 0, slots_search_size(lock->slots));
    lock->search->next = random_below(lock, lock->slots);
    lock->search->reach = (uint32_t)earlier(lock->slots, WINDOW);
}

void slots_search_anew(struct lock *lock) {
    slots_begin(lock, lock->search);
    lock->search->next = NO_SLOT;
}

bool slots_search_goes_on(const struct lock *lock) {
    return lock->status == REDLOCK_BUSY && lock->search->reach != 0;
}

static bool makes_quorum(const struct lock *lock, uint32_t count) {
    return count > ROUND(lock)->nodes->count / 2;
}

/* One that has stepped aside comes back to the queue only after a try that is merely busy. */
static bool is_queued(const struct lock *lock) {
    return lock->acquiring.in_line && TOPIC(lock)->ticket != 0 &&
           (lock->status == REDLOCK_BUSY || lock->status == REDLOCK_OK);
}

/* ---- Offers */

static uint32_t count_offers(const struct lock *lock, uint32_t slot) {
    uint32_t count = 0;
    FOR_EACH_NODE (node, WAITER(lock)->offers) {
        count += lock->search->offered[node] == slot;
    }
    return count;
}

static uint32_t most_offered(const struct lock *lock) {
    uint32_t best = NO_SLOT;
    FOR_EACH_NODE (node, WAITER(lock)->offers) {
        const uint32_t slot = lock->search->offered[node];
        best = count_offers(lock, slot) > count_offers(lock, best) ? slot : best;
    }
    return best;
}

static void offered(struct lock *lock, uint32_t node, uint32_t slot) {
    lock->search->offered[node] = (uint16_t)slot;
    if (lock->state == LOCK_PAUSED || lock->state == LOCK_POLLING) {
        /* If it is cancelled now, it passes this one on. */
        TOPIC(lock)->slot = (uint16_t)slot;
    }
}

static int64_t accept_ns(struct lock *lock, int64_t now_ns) {
    struct search *search = lock->search;
    const nodeset offers = WAITER(lock)->offers;
    if (offers == 0) {
        search->grace_end_ns = 0;
        return NEVER;
    }
    WAITER(lock)->poll_ns = earlier(WAITER(lock)->poll_ns, now_ns + POLL_MS * NS_PER_MS);
    if (!is_quorum(ROUND(lock)->nodes, offers)) {
        return NEVER;
    }
    search->grace_end_ns = search->grace_end_ns != 0 ? search->grace_end_ns : now_ns + grace_ns;
    const bool is_clear = makes_quorum(lock, count_offers(lock, most_offered(lock))) ||
                          (ROUND(lock)->nodes->usable & ~offers) == 0;
    return is_clear ? 0 : search->grace_end_ns;
}

/* ---- Starting a round */

static void try_slot(struct lock *lock, uint32_t slot, enum op op, int64_t now_ns,
                     uint64_t wall_us) {
    TOPIC(lock)->slot = (uint16_t)slot;
    lock->handle.slot = slot;
    lock->search->next = NO_SLOT;
    lock->search->slots[slot].is_tried = op != OP_ACCEPT;
    attempt_start(lock, op, CLAIM_NOTHING, now_ns, wall_us);
}

static void look(struct lock *lock, struct command command, uint32_t count, int64_t now_ns) {
    struct search *search = lock->search;
    const uint16_t slot = TOPIC(lock)->slot;
    for (uint32_t i = 0; search->has_signs && i < lock->slots; i++) {
        search->slots[i].free = search->slots[i].open = 0;
    }
    search->has_signs = false;
    search->first = random_below(lock, lock->slots - count + 1);
    command.number = count;
    waiting_open_look(lock, command.claim != CLAIM_NOTHING ? OP_JOIN : OP_VACANCY, now_ns);
    TOPIC(lock)->slot = (uint16_t)search->first;
    round_send(ROUND(lock), ALL_NODES, command);
    TOPIC(lock)->slot = slot;
}

static void start_in_queue(struct lock *lock, int64_t now_ns, uint64_t wall_us) {
    struct waiting *waiting = WAITER(lock);
    struct search *search = lock->search;
    const bool is_offered = is_quorum(ROUND(lock)->nodes, waiting->offers);
    if (is_offered || (search->is_owed && search->next != NO_SLOT)) {
        const uint32_t slot = is_offered ? most_offered(lock) : search->next;
        waiting->offers = 0;
        waiting->has_accepted = true;
        try_slot(lock, slot, OP_ACCEPT, now_ns, wall_us);
        return;
    }
    search->is_owed |= waiting->offers != 0 && ROUND(lock)->request.op != OP_VACANCY;
    const enum claim claim = search->is_owed ? CLAIM_NOTHING : waiting_claim(lock, now_ns);
    /* The nodes have the first two clients read the slots. Those may be frozen. */
    const bool is_our_beat = now_ns / (POLL_MS * NS_PER_MS) % (FAR_POLL_MS / POLL_MS) == 0;
    const bool looks_for_all = waiting->is_first && claim != CLAIM_JOIN &&
                               (claim == CLAIM_REJOIN || waiting->is_far_back || is_our_beat);
    look(lock,
         (struct command){.claim = claim,
                          .flag = search->is_owed || search->eager_looks > 0 || looks_for_all},
         lock->slots, now_ns);
    search->eager_looks -= search->eager_looks > 0;
}

static void start(struct lock *lock, int64_t now_ns, uint64_t wall_us) {
    struct search *search = lock->search;
    if (is_queued(lock) || is_quorum(ROUND(lock)->nodes, WAITER(lock)->offers)) {
        start_in_queue(lock, now_ns, wall_us);
    } else if (search->next != NO_SLOT) {
        try_slot(lock, search->next, lock->steps->first, now_ns, wall_us);
    } else if (search->reach != 0 && lock->status == REDLOCK_BUSY) {
        look(lock, (struct command){.flag = true}, search->reach, now_ns);
    } else {
        slots_begin(lock, search);
        try_slot(lock, search->next, lock->steps->first, now_ns, wall_us);
    }
}

/* ---- Judging a look */

static void answered(struct lock *lock, uint32_t node, const struct answer *answer) {
    struct search *search = lock->search;
    const struct span signs = answer->text;
    for (size_t i = 0; i < signs.length && search->first + i < lock->slots; i++) {
        search->slots[search->first + i].free += signs.bytes[i] == FREE_SIGN[0];
        search->slots[search->first + i].open += signs.bytes[i] != TAKEN_SIGN[0];
    }
    search->has_signs |= signs.length > 0;
    for (size_t i = 3; i < answer->reply.count; i++) {
        waiting_hear(lock->locks, node, answer->reply.values[i].text);
    }
    WAITER(lock)->must_claim |= answer->is_unqueued;
}

/* Whether a slot is worth trying, if so many more nodes say that it is free. */
static bool is_promising(const struct lock *lock, uint32_t slot, uint32_t more) {
    const struct search *search = lock->search;
    const struct tally *tally = &search->slots[slot];
    if (!is_queued(lock)) {
        return !tally->is_tried && makes_quorum(lock, tally->free + more);
    }
    /* Until it has had a quorum's offers, it has no right to a slot that none has offered it. */
    const bool may_have_it = search->misses > 0 || count_offers(lock, slot) > 0;
    return search->is_owed && may_have_it ? makes_quorum(lock, tally->open + more)
                                          : makes_quorum(lock, tally->free + more);
}

static uint32_t pick(const struct lock *lock, uint32_t more) {
    const uint32_t first = random_below(lock, lock->slots);
    for (uint32_t i = 0; lock->search->has_signs && i < lock->slots; i++) {
        const uint32_t slot = (first + i) % lock->slots;
        if (lock->search->slots[slot].open > 0 && is_promising(lock, slot, more)) {
            return slot;
        }
    }
    return NO_SLOT;
}

/* In one order on all nodes, so that they pair slots with waiters in the same way. */
static void hand_out(struct lock *lock) {
    struct round *round = ROUND(lock);
    const uint16_t own_slot = round->topic.slot;
    for (uint32_t slot = 0; slot < lock->slots; slot++) {
        round->topic.slot = (uint16_t)slot;
        FOR_EACH_NODE (node, is_promising(lock, slot, 0) ? round->nodes->usable : 0) {
            round_send_after(round, node, (struct command){.op = OP_HAND_OUT});
        }
    }
    round->topic.slot = own_slot;
    lock->search->eager_looks = EAGER_LOOKS;
}

static void go_on_in_queue(struct lock *lock, uint32_t slot, int64_t now_ns) {
    struct waiting *waiting = WAITER(lock);
    struct search *search = lock->search;
    const bool was_owed = search->is_owed;
    if (was_owed) {
        search->next = slot;
        search->is_owed = slot != NO_SLOT;
    } else if (slot != NO_SLOT) {
        hand_out(lock);
    }
    waiting->is_far_back =
        search->eager_looks == 0 && is_quorum(ROUND(lock)->nodes, ROUND(lock)->far_back);
    waiting_rest(lock, now_ns);
    if (was_owed || (waiting->must_claim && ROUND(lock)->request.op == OP_VACANCY)) {
        waiting->poll_ns = 0;
    }
}

static bool judge_look(struct lock *lock, int64_t now_ns) {
    struct round *round = ROUND(lock);
    struct search *search = lock->search;
    const uint32_t slot = pick(lock, 0);
    const nodeset awaited = round_awaited(round, now_ns);
    const bool is_offered = is_queued(lock) && is_quorum(round->nodes, WAITER(lock)->offers);
    if (slot == NO_SLOT && awaited != 0 && !is_offered &&
        (!is_quorum(round->nodes, round->yes) || pick(lock, nodeset_count(awaited)) != NO_SLOT)) {
        return false;
    }
    const bool was_queued = is_queued(lock);
    round_end(round, now_ns);
    lock->acquiring.tried = true;
    lock->status = is_offered ? REDLOCK_BUSY : round_failure(round, now_ns);
    if (lock->status != REDLOCK_BUSY) {
        waiting_leave_queues(lock);
        WAITER(lock)->wants_ticket = true;
        search->is_owed = false;
        search->next = NO_SLOT;
        if (lock->acquiring.in_line) {
            waiting_rest(lock, now_ns);
        }
    } else if (was_queued) {
        go_on_in_queue(lock, slot, now_ns);
    } else {
        search->next = slot;
        const bool reads_all_next = !lock->acquiring.in_line && search->reach < lock->slots;
        search->reach = slot != NO_SLOT ? search->reach : reads_all_next ? lock->slots : 0;
        WAITER(lock)->wants_ticket = search->reach == 0;
        WAITER(lock)->poll_ns = 0;
    }
    return true;
}

static void plan(struct lock *lock, int64_t now_ns) {
    (void)now_ns;
    struct waiting *waiting = WAITER(lock);
    struct search *search = lock->search;
    const bool is_busy = lock->status == REDLOCK_BUSY;
    /* Another has taken its slot. So the one that was meant for that waiter is left over. */
    search->misses = is_busy && waiting->has_accepted ? search->misses + 1 : 0;
    search->is_owed = search->misses > 0 && search->misses <= MISSES_MAX;
    search->misses = search->is_owed ? search->misses : 0;
    waiting->wants_ticket |= !is_busy;
    if (is_busy && !waiting->has_accepted) {
        waiting->poll_ns = 0;
    }
}

const struct rule slots_rule = {start, answered, judge_look, plan, accept_ns, offered};
