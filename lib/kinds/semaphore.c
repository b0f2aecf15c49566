#include "kinds/semaphore.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/jitter.h"
#include "kinds/compound.h"
#include "protocol/keys.h"

/* A dead waiter blocks the others for the first. Nobody rings for a slot that expires. */
enum { GATE_TTL_MS = 2000, POLL_MS = 250 };

struct semaphore {
    struct compound compound; /* comes first; its key is the gate's */
    struct gates *gates;
    redlock_lock *slot; /* its one part */
    redlock_lock *gate;
    size_t stem_length; /* of the key, up to and with the "#" */
    bool is_trying;     /* for the slot */
    bool is_asking;     /* its round is queued or running */
    bool must_queue;    /* others were there before it, or no slot is free */
    bool is_listening;
    int64_t look_ns; /* what it knows of the slots is out of date from then on */
    struct vacancy {
        nodeset free_on;
        bool tried;
    } * vacancies; /* by slot; NULL until its first try has failed */
};

#define OWN_ROUND(semaphore) (&(semaphore)->compound.handle.task.round)

static uint32_t slot_count(const struct semaphore *semaphore) {
    return semaphore->compound.options.slots;
}

static void send_own(struct semaphore *semaphore, enum op op, uint64_t number,
                     int64_t deadline_ns) {
    round_open(OWN_ROUND(semaphore), (struct request){.op = op,
                                                      .deadline_ns = deadline_ns,
                                                      .born_before_ns = NEVER,
                                                      .keeps_causes = op == OP_RING});
    round_send(OWN_ROUND(semaphore), ALL_NODES, (struct command){.number = number});
}

static void stop_asking(struct semaphore *semaphore) {
    semaphore->is_asking = false;
    task_drop_round(&semaphore->compound.handle.task);
}

/* It follows the release on each connection, so the slot is free by the time that it is heard. */
static void ring(struct compound *compound) {
    send_own((struct semaphore *)compound, OP_RING, compound->handle.slot, NEVER);
    stop_asking((struct semaphore *)compound);
}

static void ask(struct semaphore *semaphore) {
    semaphore->is_asking = true;
    task_queue(&semaphore->compound.handle.task, PRIORITY_ATTEMPT);
}

/* Before it has vacancies to fill in, it asks only about the gate. */
static void start(struct compound *compound, int64_t now_ns) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    const uint32_t count = semaphore->vacancies != NULL ? slot_count(semaphore) : 0;
    for (uint32_t slot = 0; slot < count; slot++) {
        semaphore->vacancies[slot].free_on = 0;
    }
    send_own(semaphore, OP_VACANCY, count, now_ns + compound->locks->scheduler->timeout_ns);
}

static void answered(struct compound *compound, uint32_t node, const struct answer *answer) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    if (answer->cause != REDLOCK_NODE_OK || !semaphore->is_asking) {
        return;
    }
    const struct span signs = answer->reply.values->text;
    semaphore->must_queue |= span_starts_with(signs, "1");
    for (size_t at = 1;
         at < signs.length && at <= slot_count(semaphore) && semaphore->vacancies != NULL; at++) {
        semaphore->vacancies[at - 1].free_on |= signs.bytes[at] == '1' ? nodeset_of(node) : 0;
    }
}

static void leave_gate(struct semaphore *semaphore, int64_t now_ns) {
    if (semaphore->is_listening) {
        tdelete(semaphore, &semaphore->gates->holders, topic_compare);
        semaphore->is_listening = false;
    }
    compound_drop(&semaphore->compound, &semaphore->gate, now_ns);
}

static void stop(struct compound *compound, int64_t now_ns) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    leave_gate(semaphore, now_ns);
    free(semaphore->vacancies);
    semaphore->vacancies = NULL;
}

/* One that it has not tried, and that is free on a quorum if it is on the `pending`. Before its
 * first try any will do. Returns the count of slots if there is none. */
static uint32_t find_slot(struct semaphore *semaphore, nodeset pending) {
    struct scheduler *scheduler = semaphore->compound.locks->scheduler;
    const uint32_t count = slot_count(semaphore);
    const uint32_t first = jitter_below(&scheduler->jitter, count);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t slot = (first + i) % count;
        if (semaphore->vacancies == NULL ||
            (!semaphore->vacancies[slot].tried &&
             is_quorum(&scheduler->nodes, semaphore->vacancies[slot].free_on | pending))) {
            return slot;
        }
    }
    return count;
}

static int64_t try_slot(struct semaphore *semaphore, uint32_t slot, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    char number[SLOT_SUFFIX_MAX];
    struct text text = TEXT_IN(number);
    text_add(&text, "%u", slot);
    if (semaphore->vacancies != NULL) {
        /* The gate's holder comes back to a slot when it is rung. Anyone else must come to an end.
         */
        semaphore->vacancies[slot] = (struct vacancy){.tried = semaphore->gate == NULL};
    }
    compound_drop(compound, &semaphore->slot, now_ns);
    compound->handle.slot = slot;
    semaphore->is_trying = true;
    semaphore->slot =
        compound_request(compound,
                         (struct lock_request){.prefix = {OWN_ROUND(semaphore)->topic.key.bytes,
                                                          semaphore->stem_length},
                                               .options = &compound->options,
                                               .now_ns = now_ns},
                         span_of(number));
    return semaphore->slot != NULL ? NEVER : compound_fail(compound, REDLOCK_NO_MEMORY, now_ns);
}

static void forget_tries(struct semaphore *semaphore) {
    memset(semaphore->vacancies, 0, slot_count(semaphore) * sizeof(struct vacancy));
    semaphore->look_ns = 0;
}

static int64_t queue_for_gate(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    const redlock_options options = {
        .ttl_ms = GATE_TTL_MS, .margin_ms = 1, .wait_ms = REDLOCK_FOREVER, .renew = true};
    stop_asking(semaphore);
    forget_tries(semaphore);
    compound->handle.has_waited = true;
    semaphore->gate = compound_request(
        compound,
        (struct lock_request){
            .prefix = span_of(""), .options = &options, .now_ns = now_ns, .is_advisory = true},
        OWN_ROUND(semaphore)->topic.key);
    return semaphore->gate != NULL ? compound->give_up_ns
                                   : compound_fail(compound, REDLOCK_NO_MEMORY, now_ns);
}

/* Without memory, or beside a holder of ours that has yet to learn of its loss, it polls. */
static void listen_for_rings(struct semaphore *semaphore) {
    void *const *entry = tsearch(semaphore, &semaphore->gates->holders, topic_compare);
    semaphore->is_listening = entry != NULL && *entry == semaphore;
    semaphore->compound.locks->wants_offers = true;
}

static int64_t poll_ns(struct semaphore *semaphore, int64_t now_ns) {
    return now_ns + jitter_ns(&semaphore->compound.locks->scheduler->jitter, POLL_MS * NS_PER_MS);
}

/* With the gate, or without needing it. */
static int64_t look_for_slot(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    struct round *round = OWN_ROUND(semaphore);
    const uint32_t slot = find_slot(semaphore, 0);
    if (slot < slot_count(semaphore)) {
        stop_asking(semaphore);
        return try_slot(semaphore, slot, now_ns);
    }
    if (semaphore->is_asking) {
        if (!round->running) {
            return NEVER;
        }
        const nodeset awaited = round_awaited(round, now_ns);
        if (awaited != 0 && (!is_quorum(round->nodes, round->yes) ||
                             find_slot(semaphore, awaited) < slot_count(semaphore))) {
            return round->request.deadline_ns;
        }
        round_end(round, now_ns);
        semaphore->is_asking = false;
        compound->status = round_failure(round, now_ns);
        semaphore->look_ns = poll_ns(semaphore, now_ns);
    } else if (now_ns >= semaphore->look_ns) {
        ask(semaphore);
        return NEVER;
    }
    if (now_ns >= compound->give_up_ns) {
        return compound_fail(compound, compound->status, now_ns);
    }
    semaphore->must_queue = true;
    return semaphore->gate == NULL ? queue_for_gate(semaphore, now_ns)
                                   : earlier(semaphore->look_ns, compound->give_up_ns);
}

static int64_t go_on(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    const bool waits = now_ns < compound->give_up_ns;
    /* At the end of its wait it does as one who tries once, so that waiting is never worse. */
    if (semaphore->gate != NULL && (!waits || handle_has_ended(semaphore->gate))) {
        leave_gate(semaphore, now_ns);
        forget_tries(semaphore);
        stop_asking(semaphore);
    }
    if (waits && semaphore->gate == NULL && semaphore->must_queue) {
        return now_ns < semaphore->look_ns ? earlier(semaphore->look_ns, compound->give_up_ns)
                                           : queue_for_gate(semaphore, now_ns);
    }
    if (semaphore->gate != NULL && !handle_is_held(semaphore->gate)) {
        return compound->give_up_ns;
    }
    if (semaphore->gate != NULL && !semaphore->is_listening) {
        listen_for_rings(semaphore);
    }
    return look_for_slot(semaphore, now_ns);
}

static int64_t end_try(struct semaphore *semaphore, int64_t now_ns) {
    struct compound *compound = &semaphore->compound;
    const redlock_lock *slot = semaphore->slot;
    const bool has_won = handle_is_held(slot);
    const bool has_jumped = semaphore->must_queue && semaphore->gate == NULL &&
                            semaphore->vacancies == NULL && now_ns < compound->give_up_ns;
    if (has_won && !has_jumped) {
        leave_gate(semaphore, now_ns);
        semaphore->must_queue = false;
        return compound_ready(compound);
    }
    semaphore->is_trying = false;
    compound->status = has_won ? REDLOCK_BUSY : slot->kind->status(slot);
    if (slot->told != REDLOCK_FAILED) {
        compound_drop(compound, &semaphore->slot, now_ns);
    }
    if (semaphore->vacancies == NULL) {
        semaphore->vacancies = calloc(slot_count(semaphore), sizeof(struct vacancy));
        if (semaphore->vacancies == NULL) {
            return compound_fail(compound, REDLOCK_NO_MEMORY, now_ns);
        }
        semaphore->vacancies[compound->handle.slot].tried = !has_won;
    }
    if (compound->status != REDLOCK_BUSY) {
        if (now_ns >= compound->give_up_ns) {
            return compound_fail(compound, compound->status, now_ns);
        }
        /* A waiter that cannot use its turn must not keep it: others may reach more nodes. */
        leave_gate(semaphore, now_ns);
        forget_tries(semaphore);
        semaphore->must_queue = true;
        semaphore->look_ns = poll_ns(semaphore, now_ns);
    } else if (semaphore->gate == NULL) {
        /* Others are taking slots too, so it looks again before its next try. */
        for (uint32_t each = 0; each < slot_count(semaphore); each++) {
            semaphore->vacancies[each].free_on = 0;
        }
        semaphore->look_ns = 0;
    } else {
        /* A slot can look free and not be, as on a node that may not vote yet. */
        semaphore->look_ns = poll_ns(semaphore, now_ns);
    }
    return go_on(semaphore, now_ns);
}

static int64_t seek(struct compound *compound, int64_t now_ns) {
    struct semaphore *semaphore = (struct semaphore *)compound;
    struct round *round = OWN_ROUND(semaphore);
    if (!semaphore->is_trying && semaphore->vacancies != NULL) {
        return go_on(semaphore, now_ns);
    }
    if (!semaphore->is_trying) {
        if (compound->give_up_ns > compound->handle.since_ns) {
            ask(semaphore);
        }
        return try_slot(semaphore, find_slot(semaphore, 0), now_ns);
    }
    if (round->running && round_judge(round, ALL_NODES, now_ns) != ROUND_OPEN) {
        semaphore->is_asking = false;
    }
    if (semaphore->is_asking || !semaphore->slot->told_anything) {
        return round->running ? round->request.deadline_ns : NEVER;
    }
    return end_try(semaphore, now_ns);
}

static void add_name(const struct compound *compound, struct text *text) {
    const struct semaphore *semaphore = (const struct semaphore *)compound;
    add_key(text, "semaphore",
            (struct span){OWN_ROUND(semaphore)->topic.key.bytes, semaphore->stem_length - 1});
    text_add(text, "of %u slot%s ", slot_count(semaphore), slot_count(semaphore) == 1 ? "" : "s");
}

redlock_lock *semaphore_acquire(const struct lock_request *request, struct span name,
                                struct gates *gates) {
    static const struct seeker seeker = {seek, add_name, start, answered, stop, ring};
    const struct span prefix = request->prefix;
    const size_t tail_size = sizeof "#1024" GATE_SUFFIX;
    struct semaphore *semaphore =
        calloc(1, sizeof *semaphore + prefix.length + name.length + tail_size);
    if (semaphore == NULL) {
        return NULL;
    }
    char *key = (char *)(semaphore + 1);
    struct text tail = text_in(
        mempcpy(mempcpy(key, prefix.bytes, prefix.length), name.bytes, name.length), tail_size);
    text_add(&tail, "#%u" GATE_SUFFIX, request->options->slots);
    semaphore->gates = gates;
    semaphore->stem_length = prefix.length + name.length + 1;
    semaphore->compound.count = 1;
    semaphore->compound.parts = &semaphore->slot;
    return compound_begin(&semaphore->compound, &seeker, request,
                          (struct span){key, prefix.length + name.length + tail.length})
               ? &semaphore->compound.handle
               : NULL;
}

void gates_hear(struct gates *gates, uint32_t node, struct span message) {
    const char *space = gates->holders != NULL ? memrchr(message.bytes, ' ', message.length) : NULL;
    if (space == NULL) {
        return;
    }
    const struct topic gate = {.key = {message.bytes, (size_t)(space - message.bytes)}};
    struct semaphore *const *holder = tfind(&gate, &gates->holders, topic_compare);
    uint64_t slot = 0;
    if (holder != NULL &&
        span_to_number((struct span){space + 1, message.length - gate.key.length - 1},
                       slot_count(*holder) - 1, &slot)) {
        (*holder)->vacancies[slot].free_on |= nodeset_of(node);
        task_changed(&(*holder)->compound.handle.task);
    }
}

static void look_again(const void *entry, VISIT visit, int depth) {
    (void)depth, (void)visit;
    struct semaphore *holder = *(struct semaphore *const *)entry;
    holder->look_ns = 0;
    task_changed(&holder->compound.handle.task);
}

void gates_listening(struct gates *gates) {
    twalk(gates->holders, look_again);
}
