#include "lock/lock.h"

#include <assert.h>

static void set_cause(struct round *round, uint32_t node, redlock_cause cause) {
    /* Taking tickets is an errand: the owner wants to read how the attempt before it went. */
    if (round->op != OP_TICKET) {
        round->causes[node] = (uint8_t)cause;
    }
}

void round_open(redlock_lock *lock, enum op op, int64_t now_ns, int64_t deadline_ns,
                int64_t cutoff_ns) {
    struct roster *roster = &lock->core->roster;
    struct round *round = &lock->round;
    round->id = round->id == UINT32_MAX ? 1 : round->id + 1;
    round->op = op;
    round->running = true;
    round->won = false;
    round->start_ns = now_ns;
    round->deadline_ns = deadline_ns;
    round->cutoff_ns = cutoff_ns;
    round->reachable = round->voters = round->pending = round->yes = round->no = 0;
    round->highest = round->soonest_ms = 0;

    FOR_EACH_NODE (node, roster->all) {
        struct node *entry = &roster->nodes[node];
        const bool expected = nodeset_has(roster_expected(roster), node);
        if (!expected || (entry->pipeline.count >= BACKLOG_MAX && op != OP_RELEASE)) {
            const redlock_cause cause = expected ? REDLOCK_NODE_SLOW : entry->cause;
            entry->passed_over += cause == REDLOCK_NODE_SLOW;
            set_cause(round, node, cause);
            continue;
        }
        round->reachable |= nodeset_of(node);
        /* The age of a node that is still connecting is checked when it answers. */
        const bool votes = nodeset_has(roster->connecting, node) || entry->born_ns < cutoff_ns;
        round->voters |= votes ? nodeset_of(node) : 0;
        set_cause(round, node, votes ? REDLOCK_NODE_PENDING : REDLOCK_NODE_RESTARTED);
    }
}

bool round_is_winnable(const redlock_lock *lock) {
    return roster_is_quorum(&lock->core->roster, lock->round.voters);
}

bool round_send_to(redlock_lock *lock, uint32_t node, const struct command *command) {
    struct pipeline *pipeline = &lock->core->roster.nodes[node].pipeline;
    const bool *leaves = operations[command->op].leaves;
    const nodeset stake = leaves[RESIDUE_TOKEN] ? nodeset_of(node) & ~lock->stakes : 0;
    const nodeset queue = leaves[RESIDUE_WAITER] ? nodeset_of(node) & ~lock->waiting.queues : 0;
    const uint32_t cleanups = (stake != 0 ? 1U : 0U) + (queue != 0 ? 1U : 0U);
    if (!pipeline_make_room(pipeline, 1 + cleanups)) {
        return false;
    }
    pipeline_push(pipeline, command);
    pipeline->reserved += cleanups;
    lock->stakes |= stake;
    lock->waiting.queues |= queue;
    return true;
}

void round_send(redlock_lock *lock, uint32_t ttl_ms, uint64_t number) {
    struct round *round = &lock->round;
    const struct command command = {
        .topic = &lock->topic,
        .op = round->op,
        .round = round->id,
        .token = lock->token,
        .ttl_ms = ttl_ms,
        .number = number,
    };
    round->ttl_ms = ttl_ms;
    round->pending = round->reachable;
    FOR_EACH_NODE (node, round->reachable) {
        if (!round_send_to(lock, node, &command)) {
            round_record(lock, node, (struct answer){.cause = REDLOCK_NODE_NO_MEMORY});
        }
    }
}

void round_clean_up(redlock_lock *lock, const struct command *command, nodeset reserved,
                    nodeset wanted) {
    FOR_EACH_NODE (node, reserved) {
        struct pipeline *pipeline = &lock->core->roster.nodes[node].pipeline;
        assert(pipeline->reserved > 0);
        pipeline->reserved--;
        if (nodeset_has(wanted, node)) {
            pipeline_push(pipeline, command);
        }
    }
}

void round_record(redlock_lock *lock, uint32_t node, struct answer answer) {
    struct round *round = &lock->round;
    const nodeset self = nodeset_of(node);
    assert(nodeset_has(round->pending, node));
    round->pending &= ~self;
    set_cause(round, node, answer.cause);
    if (lock->core->roster.nodes[node].born_ns >= round->cutoff_ns) {
        round->voters &= ~self;
    }

    if (answer.cause == REDLOCK_NODE_OK) {
        round->yes |= self;
        round->highest = answer.number > round->highest ? answer.number : round->highest;
        if (!nodeset_has(round->voters, node)) {
            set_cause(round, node, REDLOCK_NODE_RESTARTED);
        }
    } else if (answer.cause == REDLOCK_NODE_TAKEN || answer.cause == REDLOCK_NODE_ABSENT) {
        round->no |= self;
        if (answer.number != 0 && (round->soonest_ms == 0 || answer.number < round->soonest_ms)) {
            round->soonest_ms = answer.number;
        }
    } else {
        round->reachable &= ~self;
    }
}

nodeset round_awaited(const redlock_lock *lock, int64_t now_ns) {
    const struct round *round = &lock->round;
    return now_ns < round->deadline_ns ? round->pending & roster_expected(&lock->core->roster) : 0;
}

enum verdict round_judge(redlock_lock *lock, nodeset eligible, int64_t now_ns) {
    const struct roster *roster = &lock->core->roster;
    struct round *round = &lock->round;
    assert(round->running);
    const nodeset votes = round->yes & round->voters & eligible;
    round->won = roster_is_quorum(roster, votes);
    if (!round->won &&
        roster_is_quorum(roster, votes | (round_awaited(lock, now_ns) & round->voters))) {
        return ROUND_OPEN;
    }
    round_end(lock, now_ns);
    return round->won ? ROUND_WON : ROUND_LOST;
}

void round_end(redlock_lock *lock, int64_t now_ns) {
    struct round *round = &lock->round;
    round->running = false;
    FOR_EACH_NODE (node, round->pending & ~round_awaited(lock, now_ns)) {
        set_cause(round, node, REDLOCK_NODE_SLOW);
    }
}

static bool needs_an_operator(redlock_cause cause) {
    return cause == REDLOCK_NODE_TLS || cause == REDLOCK_NODE_AUTH ||
           cause == REDLOCK_NODE_DENIED || cause == REDLOCK_NODE_REPLICA ||
           cause == REDLOCK_NODE_CLUSTER || cause == REDLOCK_NODE_DUPLICATE;
}

redlock_status round_failure(const redlock_lock *lock, int64_t now_ns) {
    const struct roster *roster = &lock->core->roster;
    const struct round *round = &lock->round;
    const nodeset present = round->reachable & ~(round->pending & ~round_awaited(lock, now_ns));
    if (roster_is_quorum(roster, present)) {
        return roster_is_quorum(roster, present & round->voters) ? REDLOCK_BUSY : REDLOCK_RESTARTED;
    }

    nodeset misconfigured = 0;
    nodeset unasked = 0;
    FOR_EACH_NODE (node, roster->all) {
        const redlock_cause cause = (redlock_cause)round->causes[node];
        misconfigured |= needs_an_operator(cause) ? nodeset_of(node) : 0;
        unasked |= cause == REDLOCK_NODE_NO_MEMORY ? nodeset_of(node) : 0;
    }
    if (roster_is_quorum(roster, present | unasked)) {
        return REDLOCK_NO_MEMORY;
    }
    return roster_is_quorum(roster, present | misconfigured) ? REDLOCK_BAD_CONFIG
                                                             : REDLOCK_NO_QUORUM;
}
