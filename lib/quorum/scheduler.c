#include "quorum/scheduler.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Attempts and observers together cannot fill the window of the renewals. The observers' is a
 * load, and holds a node up for a few milliseconds at most. */
enum { RENEWAL_WINDOW = 2 * ATTEMPT_WINDOW, OBSERVER_WINDOW = 4 * BATCH_MAX };

void scheduler_init(struct scheduler *scheduler, uint32_t node_count, int64_t timeout_ns,
                    uint64_t seed) {
    scheduler->timeout_ns = timeout_ns;
    scheduler->jitter = seed;
    nodes_init(&scheduler->nodes, node_count);
    list_init(&scheduler->tasks);
    list_init(&scheduler->changed);
    list_init(&scheduler->notices);
    for (size_t priority = 0; priority < PRIORITIES; priority++) {
        list_init(&scheduler->queues[priority]);
    }
}

void scheduler_close(struct scheduler *scheduler) {
    scheduler->closing = true;
    for (struct list *link = scheduler->tasks.next; link != &scheduler->tasks; link = link->next) {
        task_changed(CONTAINER_OF(link, struct task, in_tasks));
    }
}

void scheduler_destroy(struct scheduler *scheduler) {
    FOR_EACH_NODE (node, scheduler->nodes.all) {
        pipeline_destroy(&scheduler->nodes.at[node].pipeline);
    }
    timers_destroy(&scheduler->timers);
}

bool task_begin(struct task *task, const struct task_type *type, struct scheduler *scheduler,
                struct span key) {
    assert(!scheduler->closing);
    if (!timers_add(&scheduler->timers, &task->timer)) {
        free(task);
        return false;
    }
    task->round.topic = (struct topic){.references = 1, .key = key};
    task->round.nodes = &scheduler->nodes;
    memset(task->round.causes, REDLOCK_NODE_PENDING, sizeof task->round.causes);
    task->type = type;
    task->scheduler = scheduler;
    list_init(&task->in_tasks);
    list_init(&task->in_changed);
    list_init(&task->in_queue);
    list_init(&task->in_notices);
    list_append(&scheduler->tasks, &task->in_tasks);
    return true;
}

void task_end(struct task *task) {
    task->type = NULL;
    list_remove(&task->in_tasks);
    list_remove(&task->in_changed);
    list_remove(&task->in_queue);
    list_remove(&task->in_notices);
    timers_remove(&task->scheduler->timers, &task->timer);
    topic_drop(&task->round.topic);
}

void task_decide(struct task *task, int64_t now_ns) {
    const int64_t due_ns = task->type->decide(task, now_ns);
    assert(due_ns > now_ns);
    list_remove(&task->in_changed);
    timers_set(&task->scheduler->timers, &task->timer, due_ns);
}

/* The task that still cares about a command, if any. */
static struct task *asker_of(const struct command *command) {
    struct task *task = CONTAINER_OF(command->topic, struct task, round.topic);
    return command->round != 0 && task->type != NULL ? task : NULL;
}

void scheduler_answer(uint32_t node, const struct command *command, const struct answer *answer) {
    struct task *task = asker_of(command);
    if (task == NULL) {
        return;
    }
    struct round *round = &task->round;
    const bool counted =
        command->round == round->id && !command->is_aside && nodeset_has(round->pending, node);
    if (counted) {
        round_record(round, node, answer);
    }
    if (counted && round->running) {
        task_changed(task);
    }
    if (task->type->answered != NULL && !operations[command->op].cleans_up) {
        task->type->answered(task, node, command, answer, counted);
    }
}

bool scheduler_may_resend(uint32_t node, const struct command *command) {
    const struct task *task = asker_of(command);
    if (task == NULL ||
        (command->round != task->round.id && !operations[command->op].outlasts_round)) {
        return false;
    }
    for (size_t residue = 0; residue < RESIDUES; residue++) {
        /* It must not land behind its own cleanup. */
        if (operations[command->op].leaves[residue] &&
            !nodeset_has(task->round.residue[residue], node)) {
            return false;
        }
    }
    return true;
}

void scheduler_node_silent(struct scheduler *scheduler, uint32_t node) {
    const struct pipeline *pipeline = &scheduler->nodes.at[node].pipeline;
    nodes_set_state(&scheduler->nodes, node, REDLOCK_NODE_SLOW);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        struct task *task = asker_of(pipeline_at(pipeline, i));
        if (task != NULL) {
            task_changed(task);
        }
    }
}

void scheduler_node_down(struct scheduler *scheduler, uint32_t node, redlock_cause cause) {
    struct pipeline *pipeline = &scheduler->nodes.at[node].pipeline;
    nodes_set_state(&scheduler->nodes, node, cause);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        scheduler_answer(node, pipeline_at(pipeline, i), &(struct answer){.cause = cause});
    }
    pipeline_rewind(pipeline);
    scheduler->nodes.at[node].noted_ttl_ms = 0;
}

static void decide_changed(struct scheduler *scheduler, int64_t now_ns) {
    while (!list_alone(&scheduler->changed)) {
        task_decide(CONTAINER_OF(scheduler->changed.next, struct task, in_changed), now_ns);
    }
}

/* A cache that keeps evicting its ledger is born all the time, and each birth costs a command for
 * each lock. */
static void tell_births(struct scheduler *scheduler, int64_t now_ns) {
    const nodeset reborn = scheduler->nodes.reborn;
    if (reborn == 0 || now_ns < scheduler->births_from_ns) {
        return;
    }
    scheduler->nodes.reborn = 0;
    scheduler->births_from_ns = now_ns + 200 * NS_PER_MS;
    for (struct list *link = scheduler->tasks.next; link != &scheduler->tasks; link = link->next) {
        struct task *task = CONTAINER_OF(link, struct task, in_tasks);
        if (task->type->reborn != NULL) {
            task->type->reborn(task, reborn);
        }
    }
}

int64_t scheduler_due_ns(const struct scheduler *scheduler, int64_t now_ns) {
    const int64_t births_ns = scheduler->nodes.reborn != 0 ? scheduler->births_from_ns : NEVER;
    const int64_t attempts_ns =
        scheduler->attempts_from_ns > now_ns ? scheduler->attempts_from_ns : NEVER;
    return earlier(timers_next_ns(&scheduler->timers), earlier(births_ns, attempts_ns));
}

void scheduler_decide(struct scheduler *scheduler, int64_t now_ns) {
    if (now_ns >= scheduler->ttl_notes_until_ns) {
        scheduler->ttl_notes_until_ns = now_ns + TTL_NOTE_MS * NS_PER_MS;
        nodes_forget_ttls(&scheduler->nodes);
    }
    tell_births(scheduler, now_ns);
    /* Changes come first, so that tasks are decided in the order of their answers. */
    decide_changed(scheduler, now_ns);
    while (timers_next_ns(&scheduler->timers) <= now_ns) {
        task_decide(CONTAINER_OF(scheduler->timers.heap[0].timer, struct task, timer), now_ns);
    }
}

bool scheduler_tell(struct scheduler *scheduler, int64_t now_ns) {
    if (list_alone(&scheduler->notices)) {
        return false;
    }
    struct task *task = CONTAINER_OF(list_shift(&scheduler->notices), struct task, in_notices);
    scheduler->told_ns = now_ns;
    task->type->tell(task, now_ns);
    return true;
}

static bool may_start(const struct nodes *nodes, enum priority priority) {
    const uint32_t window = priority == PRIORITY_RENEWAL ? RENEWAL_WINDOW : ATTEMPT_WINDOW;
    nodeset with_room = 0;
    bool loaded = false;
    FOR_EACH_NODE (node, nodes_expected(nodes)) {
        with_room |= nodes->at[node].pipeline.count < window ? nodeset_of(node) : 0;
        loaded |= nodes->at[node].pipeline.load >= OBSERVER_WINDOW;
    }
    if (priority == PRIORITY_OBSERVER) {
        return !loaded;
    }
    /* A renewal outwaits an outage. The others wait only for first connections and for room:
     * with no quorum in sight they start, and so fail at once. */
    return is_quorum(nodes, with_room & nodes->usable) ||
           (priority != PRIORITY_RENEWAL && !is_quorum(nodes, nodes_expected(nodes)));
}

static struct task *next_to_start(struct scheduler *scheduler, int64_t now_ns) {
    for (enum priority priority = 0; priority < PRIORITIES; priority++) {
        struct list *queue = &scheduler->queues[priority];
        const bool is_held_back =
            priority == PRIORITY_ATTEMPT && now_ns < scheduler->attempts_from_ns;
        if (!list_alone(queue) && !is_held_back && may_start(&scheduler->nodes, priority)) {
            return CONTAINER_OF(list_shift(queue), struct task, in_queue);
        }
    }
    return NULL;
}

void scheduler_start(struct scheduler *scheduler, int64_t now_ns, uint64_t wall_us) {
    decide_changed(scheduler, now_ns);
    for (struct task *task = NULL; (task = next_to_start(scheduler, now_ns)) != NULL;) {
        task->type->start(task, now_ns, wall_us);
        task_decide(task, now_ns);
        decide_changed(scheduler, now_ns);
    }
}
