#include "kinds/compound.h"

#include <string.h>

#include "lock/describe.h"
#include "lock/holding.h"
#include "lock/plain.h"

#define OWN_TASK(compound) (&(compound)->handle.task)

static void on_part_event(redlock_lock *part, redlock_event event, void *compound) {
    (void)part, (void)event;
    task_notify(compound);
}

bool compound_request(struct compound *compound, uint32_t index, struct span name, uint64_t wait_ms,
                      int64_t now_ns) {
    compound->options.wait_ms = wait_ms;
    const struct lock_request request = {.locks = compound->locks,
                                         .prefix = compound->prefix,
                                         .options = &compound->options,
                                         .on_event = on_part_event,
                                         .data = compound,
                                         .now_ns = now_ns,
                                         .is_part = true,
                                         .group_size = compound->count > 1 ? compound->count : 0};
    compound->parts[index] = plain_acquire(&request, name);
    return compound->parts[index] != NULL;
}

static void release_part(struct compound *compound, uint32_t index, redlock_done_cb on_done,
                         int64_t now_ns) {
    redlock_lock *part = compound->parts[index];
    if (part == NULL) {
        return;
    }
    compound->parts[index] = NULL;
    handle_release(part, compound->locks, on_done, compound, now_ns);
    if (part->told != REDLOCK_FAILED && compound->seeker->vacated != NULL) {
        compound->seeker->vacated(compound);
    }
}

void compound_drop(struct compound *compound, uint32_t index, int64_t now_ns) {
    release_part(compound, index, NULL, now_ns);
}

static void on_part_done(redlock_lock *part, redlock_status status, void *data) {
    struct compound *compound = data;
    if (status != REDLOCK_OK && compound->result != REDLOCK_EXPIRED) {
        compound->result = status;
        memcpy(OWN_TASK(compound)->round.causes, part->task.round.causes,
               sizeof part->task.round.causes);
    }
    compound->awaited--;
    task_notify(OWN_TASK(compound));
}

void compound_await(struct compound *compound, redlock_lock *part, redlock_status started) {
    if (started != REDLOCK_OK) {
        compound->result = started;
        return;
    }
    part->on_done = on_part_done;
    part->done_data = compound;
    compound->awaited++;
}

static int64_t least_left_ns(const struct compound *compound, int64_t now_ns) {
    int64_t left_ns = NEVER;
    for (uint32_t i = 0; i < compound->count; i++) {
        left_ns = earlier(left_ns, compound->parts[i]->kind->left_ns(compound->parts[i], now_ns));
    }
    return left_ns;
}

/* The part that explains its state: the first that is in trouble, or else any. */
static const redlock_lock *telling_part(const struct compound *compound) {
    const redlock_lock *found = NULL;
    for (uint32_t i = compound->count; i-- > 0;) {
        const redlock_lock *part = compound->parts[i];
        if (part != NULL && (found == NULL || part->kind->status(part) != REDLOCK_OK)) {
            found = part;
        }
    }
    return found;
}

static void stop_seeking(struct compound *compound, int64_t now_ns) {
    task_drop_round(OWN_TASK(compound));
    if (compound->seeker->stop != NULL) {
        compound->seeker->stop(compound, now_ns);
    }
}

int64_t compound_ready(struct compound *compound) {
    compound->is_ready = true;
    return NEVER;
}

int64_t compound_fail(struct compound *compound, redlock_status status, int64_t now_ns) {
    stop_seeking(compound, now_ns);
    for (uint32_t i = 0; i < compound->count; i++) {
        /* One that has failed holds nothing, and can say why. */
        if (compound->parts[i] != NULL && compound->parts[i]->told != REDLOCK_FAILED) {
            compound_drop(compound, i, now_ns);
        }
    }
    compound->state = COMPOUND_FAILED;
    compound->status = status;
    task_notify(OWN_TASK(compound));
    return NEVER;
}

static void set_terms(struct compound *compound, int64_t renews_until_ns, int64_t rests_until_ns) {
    for (uint32_t i = 0; i < compound->count; i++) {
        holding_set_terms((struct lock *)compound->parts[i], renews_until_ns, rests_until_ns);
    }
}

static void become_held(struct compound *compound, int64_t now_ns) {
    stop_seeking(compound, now_ns);
    compound->state = COMPOUND_HELD;
    compound->status = REDLOCK_OK;
    compound->handle.fence = compound->parts[0]->fence;
    const int64_t limit_ns =
        compound->max_hold_ms != 0 ? now_ns + ms_to_ns(compound->max_hold_ms) : NEVER;
    set_terms(compound, compound->renews ? limit_ns : 0, now_ns + ms_to_ns(compound->min_hold_ms));
    atomic_store(&compound->is_valid, true);
}

static void become_lost(struct compound *compound) {
    atomic_store(&compound->is_valid, false);
    compound->state = COMPOUND_LOST;
    compound->status = OWN_TASK(compound)->scheduler->closing ? REDLOCK_CLOSED : REDLOCK_EXPIRED;
    for (uint32_t i = 0; i < compound->count; i++) {
        compound->parts[i]->on_done = NULL;
        if (((const struct lock *)compound->parts[i])->is_broken) {
            compound->status = REDLOCK_BROKEN;
        }
    }
    compound->awaited = 0;
    compound->result = compound->status == REDLOCK_CLOSED ? REDLOCK_CLOSED : REDLOCK_EXPIRED;
    set_terms(compound, 0, 0);
}

static int64_t seek(struct compound *compound, int64_t now_ns) {
    compound->is_ready = false;
    return OWN_TASK(compound)->scheduler->closing ? compound_fail(compound, REDLOCK_CLOSED, now_ns)
                                                  : compound->seeker->seek(compound, now_ns);
}

static int64_t decide(struct task *task, int64_t now_ns) {
    struct compound *compound = (struct compound *)task;
    if (compound->state != COMPOUND_SEEKING) {
        return NEVER;
    }
    const bool was_ready = compound->is_ready;
    const int64_t due_ns = seek(compound, now_ns);
    if (compound->is_ready && !was_ready) {
        task_notify(task);
    }
    return due_ns;
}

static void forget(redlock_lock *handle) {
    struct compound *compound = (struct compound *)handle;
    for (uint32_t i = 0; i < compound->count; i++) {
        if (compound->parts[i] != NULL) {
            compound->parts[i]->kind->forget(compound->parts[i]);
        }
    }
    handle_end(handle, compound->locks);
}

static void tell_holder(struct compound *compound, int64_t now_ns) {
    redlock_lock *handle = &compound->handle;
    const int64_t left_ns = least_left_ns(compound, now_ns);
    if (compound->state == COMPOUND_HELD && left_ns <= LOSS_LEAD_NS) {
        become_lost(compound);
    }
    const bool at_risk = left_ns <= holding_margin_ns((struct lock *)compound->parts[0]);
    if (compound->is_extending && compound->awaited == 0) {
        compound->is_extending = false;
        task_notify(OWN_TASK(compound));
        handle_complete(handle, compound->result);
    } else if (compound->state == COMPOUND_LOST) {
        handle_tell(handle, compound->locks, REDLOCK_LOST, now_ns);
    } else if (at_risk || handle->told == REDLOCK_AT_RISK) {
        handle_tell(handle, compound->locks, at_risk ? REDLOCK_AT_RISK : REDLOCK_RECOVERED, now_ns);
    }
}

static void tell(struct task *task, int64_t now_ns) {
    struct compound *compound = (struct compound *)task;
    redlock_lock *handle = &compound->handle;
    task_decide(task, now_ns);
    if (compound->state == COMPOUND_SEEKING) {
        /* A part that has too little left is about to say that it is lost. */
        if (compound->is_ready && least_left_ns(compound, now_ns) > LOSS_LEAD_NS) {
            become_held(compound, now_ns);
            task_notify(task);
            handle_tell(handle, compound->locks, REDLOCK_ACQUIRED, now_ns);
        }
    } else if (compound->state == COMPOUND_FAILED) {
        handle_tell(handle, compound->locks, REDLOCK_FAILED, now_ns);
    } else if (compound->state != COMPOUND_RELEASING) {
        tell_holder(compound, now_ns);
    } else if (compound->awaited == 0) {
        compound->status = compound->result;
        handle_released(handle, compound->locks, compound->status);
        forget(handle);
    }
}

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)wall_us;
    ((struct compound *)task)->seeker->start((struct compound *)task, now_ns);
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command;
    struct compound *compound = (struct compound *)task;
    if (counted && compound->state == COMPOUND_SEEKING) {
        compound->seeker->answered(compound, node, answer);
    }
}

static int64_t left_ns(const redlock_lock *handle, int64_t now_ns) {
    const struct compound *compound = (const struct compound *)handle;
    return atomic_load(&compound->is_valid) ? least_left_ns(compound, now_ns) : 0;
}

static redlock_status extend(redlock_lock *handle, uint32_t ttl_ms, int64_t now_ns,
                             redlock_error *error) {
    struct compound *compound = (struct compound *)handle;
    if (left_ns(handle, now_ns) == 0) {
        return refuse(error, REDLOCK_EXPIRED, "the lock is not held");
    }
    if (compound->is_extending) {
        return refuse(error, REDLOCK_OVERLOADED, "the lock is being extended already");
    }
    compound->result = REDLOCK_OK;
    for (uint32_t i = 0; i < compound->count; i++) {
        redlock_lock *part = compound->parts[i];
        const redlock_status started = part->kind->extend(part, ttl_ms, now_ns, error);
        /* The parts are alike, so the first finds whatever is wrong with the call. */
        RETURN_UNLESS_OK(i == 0 ? started : REDLOCK_OK);
        compound_await(compound, part, started);
    }
    compound->is_extending = true;
    return REDLOCK_OK;
}

static void release(redlock_lock *handle, int64_t now_ns) {
    struct compound *compound = (struct compound *)handle;
    const bool was_held = compound->state == COMPOUND_HELD || compound->state == COMPOUND_LOST;
    compound->result = was_held && left_ns(handle, now_ns) == 0 ? REDLOCK_EXPIRED : REDLOCK_OK;
    atomic_store(&compound->is_valid, false);
    stop_seeking(compound, now_ns);
    compound->state = COMPOUND_RELEASING;
    compound->awaited = was_held ? compound->count : 0;
    for (uint32_t i = 0; i < compound->count; i++) {
        release_part(compound, i, was_held ? on_part_done : NULL, now_ns);
    }
    task_notify(&handle->task);
}

static redlock_status status_of(const redlock_lock *handle) {
    const struct compound *compound = (const struct compound *)handle;
    const redlock_lock *part = compound->state <= COMPOUND_HELD ? telling_part(compound) : NULL;
    const redlock_status theirs = part != NULL ? part->kind->status(part) : REDLOCK_OK;
    return theirs != REDLOCK_OK ? theirs : compound->status;
}

static const struct round *round_of(const redlock_lock *handle) {
    const redlock_lock *part = telling_part((const struct compound *)handle);
    return part != NULL ? part->kind->round(part) : &handle->task.round;
}

static void describe(const redlock_lock *handle, int64_t now_ns, struct text *text) {
    const struct compound *compound = (const struct compound *)handle;
    const struct lock *part = (const struct lock *)telling_part(compound);
    const redlock_status status = status_of(handle);
    compound->seeker->add_name(compound, text);
    describe_state(handle, compound->state == COMPOUND_FAILED ? "was not acquired" : NULL, now_ns,
                   text);
    if (part != NULL && status != REDLOCK_OK) {
        add_key(text, ", at", TOPIC(part)->key);
        text->length--; /* the space that a verb would follow */
    }
    describe_status(status, part, now_ns, text);
    describe_causes(round_of(handle), text);
}

bool compound_begin(struct compound *compound, const struct seeker *seeker,
                    const struct lock_request *request, struct span key) {
    static const struct task_type type = {start, answered, decide, tell, NULL};
    static const struct lock_kind kind = {extend,    release,  forget,  left_ns,
                                          status_of, round_of, describe};
    const redlock_options *options = request->options;
    compound->seeker = seeker;
    compound->locks = request->locks;
    compound->prefix = request->prefix;
    compound->give_up_ns = request->now_ns + ms_to_ns(options->wait_ms);
    compound->renews = options->renew;
    compound->max_hold_ms = options->max_hold_ms;
    compound->min_hold_ms = options->min_hold_ms;

    /* A part that is in hand must last while the others are sought. */
    compound->options = *options;
    compound->options.renew = true;
    compound->options.max_hold_ms = compound->options.min_hold_ms = 0;
    if (options->owner != NULL) {
        span_copy(compound->owner, sizeof compound->owner, span_of(options->owner));
        compound->options.owner = compound->owner;
    }
    if (!handle_begin(&compound->handle, &kind, &type, request, key)) {
        return false;
    }
    task_changed(OWN_TASK(compound));
    return true;
}
