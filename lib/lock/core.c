/* The life of a handle, and the turn that moves every lock on. */
#include "lock/lock.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

void core_init(struct core *core, const struct core_config *config) {
    *core = (struct core){.config = *config, .jitter = config->seed};
    roster_init(&core->roster, config->node_count);
    list_init(&core->changed);
    list_init(&core->attempts);
    list_init(&core->renewals);
    list_init(&core->notices);
}

void core_destroy(struct core *core) {
    assert(core->lines == NULL);
    FOR_EACH_NODE (node, core->roster.all) {
        pipeline_destroy(&core->roster.nodes[node].pipeline);
    }
    timers_destroy(&core->timers);
}

redlock_lock *core_acquire(struct core *core, struct span prefix, struct span name,
                           const redlock_options *options, redlock_event_cb on_event, void *data,
                           int64_t now_ns) {
    assert(!core->closing);
    const size_t key_length = prefix.length + name.length;
    redlock_lock *lock = malloc(sizeof *lock + key_length);
    if (lock == NULL) {
        return NULL;
    }
    *lock = (redlock_lock){
        .topic = {.references = 1, .key = {lock->key, key_length}},
        .core = core,
        .state = LOCK_SEEKING,
        .ttl_ms = (uint32_t)options->ttl_ms,
        .margin_ms = (uint32_t)options->margin_ms,
        .max_hold_ms = options->max_hold_ms,
        .renews = options->renew,
        .fenced = options->fence,
        .created_ns = now_ns,
        .give_up_ns = now_ns + ms_to_ns(options->wait_ms),
        .on_event = on_event,
        .event_data = data,
    };
    memcpy(lock->key, prefix.bytes, prefix.length);
    memcpy(lock->key + prefix.length, name.bytes, name.length);
    memset(lock->round.causes, REDLOCK_NODE_PENDING, sizeof lock->round.causes);
    list_init(&lock->waiting.line);
    list_init(&lock->in_changed);
    list_init(&lock->in_dispatch);
    list_init(&lock->in_notices);

    if (!timers_add(&core->timers, &lock->timer)) {
        free(lock);
        return NULL;
    }
    if (options->wait_ms != 0 && !wait_join(lock)) {
        core_forget(lock);
        return NULL;
    }
    if (options->wait_ms == 0 || lock->waiting.leads) {
        list_append(&core->attempts, &lock->in_dispatch);
    }
    lock_changed(lock);
    return lock;
}

void core_forget(redlock_lock *lock) {
    assert(list_alone(&lock->in_dispatch) && list_alone(&lock->in_notices));
    lock->state = LOCK_RELEASED;
    list_remove(&lock->in_changed);
    timers_remove(&lock->core->timers, &lock->timer);
    topic_drop(&lock->topic);
}

static redlock_lock *lock_at(const struct core *core, uint32_t position) {
    return CONTAINER_OF(core->timers.heap[position].timer, redlock_lock, timer);
}

void core_close(struct core *core) {
    core->closing = true;
    for (uint32_t i = 0; i < core->timers.count; i++) {
        lock_changed(lock_at(core, i));
    }
}

void lock_changed(redlock_lock *lock) {
    list_append(&lock->core->changed, &lock->in_changed);
}

void lock_notify(redlock_lock *lock) {
    list_append(&lock->core->notices, &lock->in_notices);
}

/* The lock that still cares about a command, if any. */
static redlock_lock *asker_of(const struct command *command) {
    if (command->round == 0) {
        return NULL;
    }
    redlock_lock *lock = CONTAINER_OF(command->topic, redlock_lock, topic);
    return lock->state == LOCK_RELEASED ? NULL : lock;
}

void core_answer(struct core *core, uint32_t node, const struct command *command,
                 struct answer answer) {
    redlock_lock *lock = asker_of(command);
    if (lock == NULL) {
        return;
    }
    assert(lock->core == core);
    const enum op op = command->op;
    if ((op == OP_SET || op == OP_FENCED || op == OP_CLAIM) && command->token == lock->token) {
        acquire_answered(lock, node, answer);
    }
    if (command->round == lock->round.id && nodeset_has(lock->round.pending, node)) {
        round_record(lock, node, answer);
        /* Even a late answer can show a node that needs healing. */
        if (lock->round.running || answer.cause == REDLOCK_NODE_ABSENT) {
            lock_changed(lock);
        }
    }
}

void core_node_silent(struct core *core, uint32_t node) {
    const struct pipeline *pipeline = &core->roster.nodes[node].pipeline;
    roster_set_cause(&core->roster, node, REDLOCK_NODE_SLOW);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        redlock_lock *lock = asker_of(pipeline_at(pipeline, i));
        if (lock != NULL) {
            lock_changed(lock);
        }
    }
}

void core_node_down(struct core *core, uint32_t node, redlock_cause cause) {
    struct pipeline *pipeline = &core->roster.nodes[node].pipeline;
    roster_set_cause(&core->roster, node, cause);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        core_answer(core, node, pipeline_at(pipeline, i), (struct answer){.cause = cause});
    }
    pipeline_rewind(pipeline);
}

void lock_advance(redlock_lock *lock, int64_t now_ns) {
    int64_t due_ns = NEVER;
    switch (lock->state) {
    case LOCK_SEEKING:
    case LOCK_GRANTED:
        due_ns = acquire_advance(lock, now_ns);
        break;
    case LOCK_HELD:
        due_ns = hold_advance(lock, now_ns);
        break;
    case LOCK_RELEASING:
        due_ns = release_advance(lock, now_ns);
        break;
    case LOCK_FAILED:
    case LOCK_LOST:
    case LOCK_RELEASED:
        break;
    }
    assert(due_ns > now_ns);
    list_remove(&lock->in_changed);
    timers_set(&lock->core->timers, &lock->timer, due_ns);
}

static void advance_changed(struct core *core, int64_t now_ns) {
    while (!list_alone(&core->changed)) {
        lock_advance(CONTAINER_OF(core->changed.next, redlock_lock, in_changed), now_ns);
    }
}

void core_decide(struct core *core, int64_t now_ns) {
    /* Changes come first, so that locks are decided in the order of their answers. */
    advance_changed(core, now_ns);
    while (timers_next_ns(&core->timers) <= now_ns) {
        lock_advance(lock_at(core, 0), now_ns);
    }
}

static bool quorum_has_room(const struct core *core, uint32_t window) {
    const struct roster *roster = &core->roster;
    return roster_is_quorum(roster, roster_with_room(roster, roster->usable, window));
}

/* A renewal outwaits an outage. An attempt waits only for first connections and for room: with
 * no quorum in sight it starts, and so fails at once. */
static struct list *next_to_dispatch(struct core *core) {
    if (!list_alone(&core->renewals) && quorum_has_room(core, RENEWAL_WINDOW)) {
        return list_shift(&core->renewals);
    }
    if (!list_alone(&core->attempts) &&
        (quorum_has_room(core, ATTEMPT_WINDOW) ||
         !roster_is_quorum(&core->roster, roster_expected(&core->roster)))) {
        return list_shift(&core->attempts);
    }
    return NULL;
}

void core_dispatch(struct core *core, int64_t now_ns, uint64_t wall_us) {
    advance_changed(core, now_ns);
    for (struct list *link = next_to_dispatch(core); link != NULL; link = next_to_dispatch(core)) {
        redlock_lock *lock = CONTAINER_OF(link, redlock_lock, in_dispatch);
        if (lock->state == LOCK_HELD) {
            hold_dispatch(lock, now_ns);
        } else {
            acquire_dispatch(lock, now_ns, wall_us);
        }
        lock_changed(lock);
        advance_changed(core, now_ns);
    }
}

bool core_has_work(const struct core *core) {
    return !list_alone(&core->changed) || !list_alone(&core->notices);
}

int64_t core_deadline_ns(const struct core *core) {
    return timers_next_ns(&core->timers);
}
