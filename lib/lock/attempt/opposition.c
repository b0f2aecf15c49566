#include "lock/attempt/opposition.h"

#include "lock/attempt/blocker.h"

/* The key of a caller that has lost, or of a holder that has just released, is gone in a moment. So
 * the quorum is kept while the node is polled again, after each of these pauses. */
static const uint8_t pauses_ms[] = {0, 1, 4, 16, 48, 96};

void opposition_note(struct lock *lock, uint32_t node, const struct answer *answer) {
    const redlock_verdict verdict = blocker_verdict(answer);
    if (verdict == REDLOCK_VERDICT_HELD || verdict == REDLOCK_VERDICT_BROKEN ||
        (verdict == REDLOCK_VERDICT_SHARED && !TOPIC(lock)->is_reader)) {
        lock->acquiring.attempt.opposed |= nodeset_of(node);
        lock->acquiring.attempt.repoll.due_ns = 0;
    }
}

void opposition_answered(struct lock *lock, uint32_t node, const struct answer *answer) {
    struct attempt *attempt = &lock->acquiring.attempt;
    const bool is_open = answer->result.refuser.digest == 0 ||
                         (answer->result.refuser.digest == SHARED_DIGEST && TOPIC(lock)->is_reader);
    attempt->polled &= ~nodeset_of(node);
    if (answer->cause == REDLOCK_NODE_OK && is_open &&
        ROUND(lock)->nodes->at[node].born_ns < attempt->start_ns) {
        attempt->opposed &= ~nodeset_of(node);
    }
    task_changed(TASK(lock));
}

/* For how long a lock that this node shows may have been held, if another has forgotten it at
 * `born_ns`. Its note may have been lost with the ledger, may have come after our reading, or may
 * be missing, since release 1.2 leaves none. */
static int64_t longest_lock_ns(const struct nodes *nodes, const struct node *node, int64_t born_ns,
                               int64_t start_ns) {
    /* Half as much again allows for the drift. */
    const int64_t noted_ns = born_ns + nodes_prompt_vote_ns(nodes) * 3 / 2;
    const bool are_notes_whole = node->birth.is_known && node->born_ns < start_ns - YOUNG_NS &&
                                 node->notes.current_ns > noted_ns && !node->notes.shows_witness;
    return later(ms_to_ns(node->notes.longest_ttl_ms), are_notes_whole ? 0 : YOUNG_NS);
}

/* The nodes whose refusal would oppose the quorum of these votes. */
static nodeset find_objectors(const struct lock *lock, nodeset votes) {
    const struct nodes *nodes = ROUND(lock)->nodes;
    const int64_t start_ns = lock->acquiring.attempt.start_ns;
    if (nodes->may_have_rival || nodes->rival_nodes != 0) {
        return nodes->all;
    }
    const int64_t born_ns = nodes_guard_end_ns(nodes, votes, 0);
    nodeset objectors = 0;
    FOR_EACH_NODE (node, nodes->all & ~votes) {
        if (born_ns > start_ns - longest_lock_ns(nodes, &nodes->at[node], born_ns, start_ns)) {
            objectors |= nodeset_of(node);
        }
    }
    return objectors;
}

/* A node that answers is waited for until a timeout after the quorum, and one that is still
 * connecting for half as long. A stall of ours may hold its command back, so that time does not
 * count. It shows in how late a frequent timer fires. */
static bool awaits_objectors(struct lock *lock, nodeset objectors, int64_t now_ns) {
    struct attempt *attempt = &lock->acquiring.attempt;
    struct round *round = ROUND(lock);
    const int64_t timeout_ns = lock_timeout_ns(lock);
    if (attempt->awake_ns == 0) {
        round->request.deadline_ns = now_ns + timeout_ns;
    } else {
        round->request.deadline_ns += later(now_ns - attempt->awake_ns, 0);
    }
    const int64_t left_ns = round->request.deadline_ns - now_ns;
    attempt->awake_ns = attempt->repoll.due_ns = now_ns + earlier(timeout_ns / 20, left_ns);
    const nodeset expected =
        left_ns > timeout_ns / 2 ? nodes_expected(round->nodes) : round->nodes->usable;
    return (round->pending & objectors & expected) != 0 && left_ns > 0;
}

static void poll_again(struct lock *lock, nodeset opposed, int64_t now_ns) {
    struct attempt *attempt = &lock->acquiring.attempt;
    struct repoll *repoll = &attempt->repoll;
    if (repoll->due_ns == 0) {
        repoll->due_ns = now_ns + ms_to_ns(pauses_ms[repoll->count]);
    }
    if (now_ns < repoll->due_ns) {
        return;
    }
    const struct command command = {.op = OP_POLL_REFUSER, .slot = TOPIC(lock)->slot};
    FOR_EACH_NODE (node, opposed & ROUND(lock)->nodes->usable) {
        if (round_send_after(ROUND(lock), node, command)) {
            attempt->polled |= nodeset_of(node);
        }
    }
    repoll->count = attempt->polled != 0 ? repoll->count + 1 : COUNT_OF(pauses_ms);
    repoll->due_ns = 0;
}

static redlock_status give_in(struct lock *lock, redlock_status status, int64_t now_ns) {
    round_end(ROUND(lock), now_ns);
    /* That was no split vote. */
    lock->acquiring.split.won = lock->acquiring.split.unanswered = 0;
    return status;
}

redlock_status opposition_judge(struct lock *lock, int64_t now_ns) {
    const struct attempt *attempt = &lock->acquiring.attempt;
    const struct round *round = ROUND(lock);
    const struct nodes *nodes = round->nodes;
    const nodeset votes = round->yes & round->voters;
    const nodeset objectors = is_quorum(nodes, votes) ? find_objectors(lock, votes) : 0;
    if (objectors == 0) {
        return REDLOCK_OK;
    }
    /* A node inside its guard may be the only one that a rival's holder had in common with us. */
    if ((round->yes & ~round->voters & nodes->rival_nodes) != 0) {
        return give_in(lock, REDLOCK_RESTARTED, now_ns);
    }
    const nodeset opposed = attempt->opposed & objectors;
    if (opposed == 0) {
        return awaits_objectors(lock, objectors, now_ns) ? REDLOCK_PENDING : REDLOCK_OK;
    }
    if (now_ns >= round->request.deadline_ns) {
        return give_in(lock, REDLOCK_BUSY, now_ns);
    }
    if (attempt->polled == 0 && attempt->repoll.count < COUNT_OF(pauses_ms)) {
        poll_again(lock, opposed, now_ns);
    }
    const bool has_hope = (attempt->polled & nodes->usable) != 0 || attempt->repoll.due_ns != 0;
    return has_hope ? REDLOCK_PENDING : give_in(lock, REDLOCK_BUSY, now_ns);
}
