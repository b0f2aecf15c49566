#include "kinds/semaphore.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/jitter.h"
#include "kinds/compound.h"
#include "kinds/vacancies.h"
#include "lock/line.h"

/* Nobody rings for a slot that expires. */
static const int64_t poll_ns = TRIAL_MS / 4 * NS_PER_MS;

struct semaphore {
    struct compound compound; /* comes first */
    struct semaphores *semaphores;
    redlock_lock *slot; /* its one part */
    enum { STAGE_NEW, STAGE_FIRST_TRY, STAGE_LOOKING, STAGE_WAITING } stage;
    bool is_trying; /* for the slot */
    bool is_asking; /* its own round is queued or running */
    struct vacancies vacancies;

    struct place place;
    int64_t join_ns;  /* when it next joins the queue, or shows that it is still there */
    int64_t retry_ns; /* slots that it has tried in vain count again from then on */
    uint32_t misses;
};

#define OWN_ROUND(semaphore) (&(semaphore)->compound.handle.task.round)

static struct scheduler *scheduler_in(const struct semaphore *semaphore) {
    return semaphore->compound.locks->scheduler;
}

static int64_t *crowded_until_ns(const struct semaphore *semaphore) {
    int64_t *times_ns = semaphore->semaphores->crowded_until_ns;
    return &times_ns[fnv_hash(OWN_ROUND(semaphore)->topic.key) %
                     COUNT_OF(semaphore->semaphores->crowded_until_ns)];
}

/* ---- Its own rounds */

static void ask(struct semaphore *semaphore) {
    task_drop_round(&semaphore->compound.handle.task);
    task_queue(&semaphore->compound.handle.task, PRIORITY_ATTEMPT);
    semaphore->is_asking = true;
}

static void stop_asking(struct semaphore *semaphore) {
    semaphore->is_asking = false;
    task_drop_round(&semaphore->compound.handle.task);
}

static void leave_queues(struct semaphore *semaphore) {
    stop_asking(semaphore);
    round_clean_up(OWN_ROUND(semaphore), RESIDUE_WAITER, ALL_NODES,
                   (struct command){.op = OP_RING, .number = semaphore->vacancies.count});
}

/* It follows the release on each connection, so the slot is free by the time that it runs. */
static void ring(struct compound *compound) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    struct round *round = OWN_ROUND(semaphore);
    round_open(round,
               (struct request){.op = OP_RING, .born_before_ns = NEVER, .keeps_causes = true});
    round_send(round, ALL_NODES, (struct command){.number = semaphore->vacancies.count});
    stop_asking(semaphore);
}

static void start(struct compound *compound, int64_t now_ns) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    const bool joins = semaphore->stage == STAGE_WAITING;
    const bool has_waited_long = now_ns - compound->handle.since_ns >= poll_ns / 2;
    vacancies_forget_signs(&semaphore->vacancies);
    round_open(OWN_ROUND(semaphore),
               (struct request){.op = joins ? OP_JOIN : OP_VACANCY,
                                .deadline_ns = now_ns + scheduler_in(semaphore)->timeout_ns,
                                .born_before_ns = NEVER});
    round_send(OWN_ROUND(semaphore), ALL_NODES,
               (struct command){
                   .number = semaphore->stage == STAGE_FIRST_TRY ? 0 : semaphore->vacancies.count,
                   .flag = joins ? has_waited_long : now_ns >= compound->give_up_ns});
    semaphore->join_ns = now_ns + jitter_ns(&scheduler_in(semaphore)->jitter, poll_ns);
}

static void answered(struct compound *compound, uint32_t node, const struct answer *answer) {
    if (answer->cause == REDLOCK_NODE_OK) {
        vacancies_add(&((struct semaphore *)compound)->vacancies, node, answer->text);
        /* A waiter has a use for answers that come after a quorum. */
        task_changed(&compound->handle.task);
    }
}

/* Ends its round at a quorum, and returns when it has to at the latest. */
static int64_t judge_round(struct semaphore *semaphore, int64_t now_ns) {
    struct round *round = OWN_ROUND(semaphore);
    if (!round->running) {
        return NEVER;
    }
    if (round_judge(round, ALL_NODES, now_ns) == ROUND_OPEN) {
        return round->request.deadline_ns;
    }
    semaphore->is_asking = false;
    semaphore->compound.status = round_failure(round, now_ns);
    if (is_quorum(round->nodes, round->far_back)) {
        semaphore->join_ns =
            now_ns + jitter_ns(&scheduler_in(semaphore)->jitter, FAR_POLL_MS * NS_PER_MS);
    }
    return NEVER;
}

/* ---- Slots */

static int64_t try_slot(struct semaphore *semaphore, uint32_t slot, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    char number[SLOT_SUFFIX_MAX];
    struct text text = TEXT_IN(number);
    text_add(&text, "%u", slot);
    compound_drop(compound, 0, now_ns);
    compound->handle.slot = slot;
    semaphore->is_trying = true;
    return compound_request(compound, 0, span_of(number), 0, now_ns)
               ? NEVER
               : compound_fail(compound, REDLOCK_NO_MEMORY, now_ns);
}

/* ---- Waiting. Of one client's waiters only the first is in the nodes' queues. */

static void leave_line(struct semaphore *semaphore, int64_t now_ns) {
    if (semaphore->stage == STAGE_WAITING) {
        struct place *next = line_leave(&semaphore->semaphores->lines, &semaphore->place);
        if (next != NULL && !scheduler_in(semaphore)->closing) {
            /* It joins before we leave, or a later waiter would be rung. */
            struct semaphore *heir = CONTAINER_OF(next, struct semaphore, place);
            heir->is_asking = true;
            start(&heir->compound, now_ns);
            task_changed(&heir->compound.handle.task);
        }
        semaphore->stage = STAGE_LOOKING;
    }
    leave_queues(semaphore);
}

static int64_t look(struct semaphore *semaphore, int64_t now_ns) {
    if (!vacancies_begin(&semaphore->vacancies)) {
        return compound_fail(&semaphore->compound, REDLOCK_NO_MEMORY, now_ns);
    }
    semaphore->stage = STAGE_LOOKING;
    vacancies_forget_signs(&semaphore->vacancies);
    ask(semaphore);
    return NEVER;
}

static int64_t go_on_waiting(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    *crowded_until_ns(semaphore) = now_ns + poll_ns;
    if (now_ns >= compound->give_up_ns) {
        /* It ends as one who tries once, so that waiting is never worse. */
        leave_line(semaphore, now_ns);
        vacancies_forget_tries(&semaphore->vacancies);
        return look(semaphore, now_ns);
    }
    if (!semaphore->place.is_first) {
        return compound->give_up_ns;
    }
    if (now_ns >= semaphore->retry_ns) {
        vacancies_forget_tries(&semaphore->vacancies);
        semaphore->retry_ns = NEVER;
    }
    uint32_t slot = 0;
    if (vacancies_pick(&semaphore->vacancies, scheduler_in(semaphore), 0, &slot)) {
        stop_asking(semaphore);
        return try_slot(semaphore, slot, now_ns);
    }
    const int64_t deadline_ns = judge_round(semaphore, now_ns);
    if (!semaphore->is_asking && now_ns >= semaphore->join_ns) {
        ask(semaphore);
    }
    return earlier(earlier(compound->give_up_ns, semaphore->retry_ns),
                   semaphore->is_asking ? deadline_ns : semaphore->join_ns);
}

/* Its latest round has read the tickets. */
static int64_t begin_waiting(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    struct topic *topic = &OWN_ROUND(semaphore)->topic;
    if (!vacancies_begin(&semaphore->vacancies) ||
        line_join(&semaphore->semaphores->lines, &semaphore->place, &topic->key) == NULL) {
        return compound_fail(compound, REDLOCK_NO_MEMORY, now_ns);
    }
    topic->waiter = ++compound->locks->serial;
    topic->ticket = OWN_ROUND(semaphore)->highest_yes != 0 ? OWN_ROUND(semaphore)->highest_yes : 1;
    compound->locks->wants_offers = compound->handle.has_waited = true;
    semaphore->stage = STAGE_WAITING;
    semaphore->join_ns = semaphore->retry_ns = 0;
    vacancies_forget_signs(&semaphore->vacancies);
    /* Late answers are about a time before it stood in the queue. */
    OWN_ROUND(semaphore)->pending = 0;
    return go_on_waiting(semaphore, now_ns);
}

/* A waiter that cannot use its turn must not keep it: others may reach more nodes. And a slot can
 * look free and not be, as on a node that may not vote yet, so it backs off from that too. */
static int64_t miss_turn(struct semaphore *semaphore, int64_t now_ns) {
    const bool steps_aside = semaphore->compound.status != REDLOCK_BUSY;
    if (steps_aside) {
        leave_queues(semaphore);
    }
    vacancies_forget_signs(&semaphore->vacancies);
    OWN_ROUND(semaphore)->pending = 0;
    semaphore->join_ns =
        steps_aside ? now_ns + jitter_ns(&scheduler_in(semaphore)->jitter, poll_ns) : 0;
    semaphore->retry_ns = now_ns + earlier(NS_PER_MS << semaphore->misses, poll_ns);
    semaphore->misses += semaphore->misses < 8;
    return go_on_waiting(semaphore, now_ns);
}

/* ---- Seeking */

static int64_t go_on_looking(struct semaphore *semaphore, int64_t now_ns) {
    struct round *round = OWN_ROUND(semaphore);
    uint32_t slot = 0;
    if (!round->running) {
        return NEVER;
    }
    if (vacancies_pick(&semaphore->vacancies, scheduler_in(semaphore), 0, &slot)) {
        stop_asking(semaphore);
        return try_slot(semaphore, slot, now_ns);
    }
    const nodeset awaited = round_awaited(round, now_ns);
    if (awaited != 0 &&
        (!is_quorum(round->nodes, round->yes) ||
         vacancies_pick(&semaphore->vacancies, scheduler_in(semaphore), awaited, &slot))) {
        return round->request.deadline_ns;
    }
    round_end(round, now_ns);
    semaphore->is_asking = false;
    const redlock_status status = round_failure(round, now_ns);
    /* A slot's own refusal says more than "busy" does. */
    if (status != REDLOCK_BUSY || semaphore->compound.status == REDLOCK_OK) {
        semaphore->compound.status = status;
    }
    if (now_ns < semaphore->compound.give_up_ns) {
        return begin_waiting(semaphore, now_ns);
    }
    /* A look that waiters kept from seeing the slots is not the last word. */
    return round->highest_yes != 0 ? look(semaphore, now_ns)
                                   : compound_fail(&semaphore->compound, status, now_ns);
}

static int64_t end_try(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    const redlock_lock *slot = semaphore->slot;
    const bool waits = now_ns < compound->give_up_ns;
    const bool is_behind =
        semaphore->stage == STAGE_FIRST_TRY && waits && OWN_ROUND(semaphore)->highest_yes != 0;
    if (handle_is_held(slot) && !is_behind) {
        return compound_ready(compound);
    }
    semaphore->is_trying = false;
    compound->status = handle_is_held(slot) ? REDLOCK_BUSY : slot->kind->status(slot);
    if (slot->told != REDLOCK_FAILED) {
        /* Its ring is a round too, after which it reads the tickets anew. */
        compound_drop(compound, 0, now_ns);
    } else if (is_behind) {
        return begin_waiting(semaphore, now_ns);
    }
    if (!vacancies_begin(&semaphore->vacancies)) {
        return compound_fail(compound, REDLOCK_NO_MEMORY, now_ns);
    }
    semaphore->vacancies.slots[compound->handle.slot].tried = true;
    if (compound->status != REDLOCK_BUSY && !waits) {
        return compound_fail(compound, compound->status, now_ns);
    }
    if (semaphore->stage == STAGE_WAITING) {
        return miss_turn(semaphore, now_ns);
    }
    return compound->status == REDLOCK_BUSY ? look(semaphore, now_ns)
                                            : begin_waiting(semaphore, now_ns);
}

static int64_t begin(struct semaphore *semaphore, int64_t now_ns) {
    const bool may_wait = semaphore->compound.give_up_ns > semaphore->compound.handle.since_ns;
    if (may_wait && now_ns < *crowded_until_ns(semaphore)) {
        return look(semaphore, now_ns);
    }
    semaphore->stage = STAGE_FIRST_TRY;
    if (may_wait) {
        ask(semaphore);
    }
    uint32_t slot = 0;
    vacancies_pick(&semaphore->vacancies, scheduler_in(semaphore), 0, &slot);
    return try_slot(semaphore, slot, now_ns);
}

static int64_t seek(struct compound *compound, int64_t now_ns) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    if (semaphore->is_trying) {
        const int64_t deadline_ns = judge_round(semaphore, now_ns);
        const bool reads_queue = semaphore->is_asking && semaphore->stage == STAGE_FIRST_TRY;
        return reads_queue || !semaphore->slot->told_anything ? deadline_ns
                                                              : end_try(semaphore, now_ns);
    }
    return (semaphore->stage == STAGE_NEW       ? begin
            : semaphore->stage == STAGE_LOOKING ? go_on_looking
                                                : go_on_waiting)(semaphore, now_ns);
}

static void stop(struct compound *compound, int64_t now_ns) {
    leave_line((struct semaphore *)compound, now_ns);
    vacancies_end(&((struct semaphore *)compound)->vacancies);
}

static void add_name(const struct compound *compound, struct text *text) {
    add_key(text, "semaphore", (struct span){compound->prefix.bytes, compound->prefix.length - 1});
    text_add(text, "of %u slot%s ", compound->options.slots,
             compound->options.slots == 1 ? "" : "s");
}

redlock_lock *semaphore_acquire(const struct lock_request *request, struct span name,
                                struct semaphores *semaphores) {
    static const struct seeker seeker = {seek, add_name, start, answered, stop, ring};
    const size_t length = request->prefix.length + name.length;
    const size_t tail_size = sizeof "#1024" STATE_SUFFIX;
    struct semaphore *semaphore = calloc(1, sizeof *semaphore + length + tail_size);
    if (semaphore == NULL) {
        return NULL;
    }
    char *key = (char *)(semaphore + 1);
    memcpy(mempcpy(key, request->prefix.bytes, request->prefix.length), name.bytes, name.length);
    struct text tail = text_in(key + length, tail_size);
    text_add(&tail, "#%u" STATE_SUFFIX, request->options->slots);
    struct compound *compound = &semaphore->compound;
    if (!compound_begin(compound, &seeker, request, (struct span){key, length + tail.length})) {
        return NULL;
    }
    compound->prefix = (struct span){key, length + 1};
    compound->count = 1;
    compound->parts = &semaphore->slot;
    semaphore->semaphores = semaphores;
    semaphore->vacancies.count = request->options->slots;
    return &compound->handle;
}

void semaphores_hear(struct semaphores *semaphores, uint32_t node, struct span message) {
    const char *space =
        semaphores->lines != NULL ? memrchr(message.bytes, ' ', message.length) : NULL;
    const struct span key = {message.bytes, space != NULL ? (size_t)(space - message.bytes) : 0};
    struct place *first = space != NULL ? line_first(&semaphores->lines, key) : NULL;
    if (first != NULL) {
        struct semaphore *semaphore = CONTAINER_OF(first, struct semaphore, place);
        vacancies_add(&semaphore->vacancies, node,
                      (struct span){space + 1, message.length - key.length - 1});
        task_changed(&semaphore->compound.handle.task);
    }
}

static void join_again(const void *entry, VISIT visit, int depth) {
    (void)depth, (void)visit;
    struct semaphore *first = CONTAINER_OF(*(struct place *const *)entry, struct semaphore, place);
    first->join_ns = 0;
    task_changed(&first->compound.handle.task);
}

void semaphores_listening(struct semaphores *semaphores) {
    twalk(semaphores->lines, join_again);
}
