#include "observe/audit.h"

#include <inttypes.h>

#include "base/log.h"
#include "observe/marks.h"
#include "quorum/concerns.h"

/* Long enough to find a job that runs once a day. */
static const uint64_t recent_ms = UINT64_C(25) * 3600 * 1000;

struct list_note {
    uint64_t digest;
    uint64_t size;      /* 0 for an empty slot */
    uint64_t confirmed; /* nodes that had the note when this was written */
    uint64_t age_ms;
};

struct audit {
    struct observer observer;
    redlock_advice_cb on_advice;
    void *data;
    uint64_t guard_ms;
    int64_t started_ns;
    uint64_t wall_us; /* at that moment */
    bool looks_again;
    uint64_t marks[FENCE_SLOTS];
    struct list_note notes[][LIST_SLOTS]; /* by node */
};

bool audit_mark(uint64_t mark, uint64_t wall_us, uint64_t guard_ms, struct text *text) {
    const uint64_t ahead_ms = mark > wall_us ? (mark - wall_us) / 1000 : 0;
    const bool is_unsafe = guard_ms != 0 && ahead_ms > guard_ms;
    if (is_unsafe) {
        text_add(
            text,
            "a fence mark is %" PRIu64 " ms ahead of this host's clock, which is more than the "
            "restart guard: fences could fall if nodes lose their data. This clock is slow, or "
            "some client's was fast; run redlock copy-marks after each restart of a node",
            ahead_ms);
    }
    return is_unsafe;
}

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    struct audit *audit = (struct audit *)task;
    if (!audit->looks_again) {
        audit->wall_us = wall_us;
        audit->started_ns = now_ns;
    }
    observer_open(task, OP_SURVEY);
    round_send(&task->round, ALL_NODES, (struct command){0});
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command;
    struct audit *audit = (struct audit *)task;
    if (!counted || answer->cause != REDLOCK_NODE_OK) {
        return;
    }
    marks_merge(audit->marks, answer);
    struct span rest = answer->reply.values[2].text;
    for (uint64_t words[4]; span_take_numbers(&rest, words, 4);) {
        struct list_note *note = &audit->notes[node][words[0] % LIST_SLOTS];
        /* A note that only the second look finds shows a node in common, and accuses nobody. */
        if (note->size == 0 && words[1] <= REDLOCK_NODES_MAX && words[2] <= words[1]) {
            *note =
                (struct list_note){words[0], words[1], audit->looks_again ? 0 : words[2], words[3]};
        }
    }
}

/* The most nodes that the noted list can share with ours. A node that does not show the note may
 * have lost it, or not have been reached by it, and each such doubt is in the list's favour. */
static int64_t most_in_common(const struct audit *audit, const struct list_note *note) {
    const struct round *round = &audit->observer.task.round;
    int64_t common = (int64_t)(note->size - note->confirmed);
    FOR_EACH_NODE (node, round->nodes->all) {
        const bool is_younger =
            round->nodes->at[node].born_ns > audit->started_ns - ms_to_ns(note->age_ms);
        common += !nodeset_has(round->yes, node) || is_younger ||
                  audit->notes[node][note->digest % LIST_SLOTS].size != 0;
    }
    return earlier(common, earlier((int64_t)note->size, round->nodes->count));
}

/* The newest note in the slot, if its list and ours can each have a quorum at once. */
static const struct list_note *rival_in(const struct audit *audit, uint32_t slot) {
    const struct nodes *nodes = audit->observer.task.round.nodes;
    const struct list_note *note = NULL;
    FOR_EACH_NODE (node, nodes->all) {
        const struct list_note *each = &audit->notes[node][slot];
        note = each->confirmed != 0 && each->age_ms < (note != NULL ? note->age_ms : recent_ms)
                   ? each
                   : note;
    }
    if (note == NULL) {
        return NULL;
    }
    /* Each list takes all of its own nodes, and the rest of its quorum from those in common. */
    const int64_t common = most_in_common(audit, note);
    const int64_t we_need = nodes->count / 2 + 1 - (nodes->count - common);
    const int64_t they_need = (int64_t)note->size / 2 + 1 - ((int64_t)note->size - common);
    return later(we_need, 0) + later(they_need, 0) <= common ? note : NULL;
}

static bool suspects_a_list(const struct audit *audit) {
    for (uint32_t slot = 0; slot < LIST_SLOTS; slot++) {
        if (rival_in(audit, slot) != NULL) {
            return true;
        }
    }
    return false;
}

static void advise(const struct audit *audit, redlock_log_level level, uint32_t node,
                   const char *line) {
    if (!audit->observer.task.scheduler->closing) {
        audit->on_advice(&(redlock_advice){sizeof(redlock_advice), level, node, line}, REDLOCK_OK,
                         audit->data);
    }
}

static void accuse(const struct audit *audit, const struct list_note *rival) {
    char line[LOG_LINE_SIZE];
    struct text text = TEXT_IN(line);
    text_add(
        &text,
        "%" PRIu64 " s ago a client took locks with a list of %" PRIu64 " nodes, of which at most "
        "%" PRId64 " are in this list: the two can grant one lock at once. Give all clients one "
        "list, and then run redlock copy-marks --forget-lists",
        rival->age_ms / 1000, rival->size, most_in_common(audit, rival));
    advise(audit, REDLOCK_LOG_UNSAFE, REDLOCK_NO_NODE, line);
}

static void tell(struct task *task, int64_t now_ns) {
    struct audit *audit = (struct audit *)task;
    const struct nodes *nodes = task->round.nodes;
    /* A node may have been read just before a note reached it, and another just after. */
    if (!audit->looks_again && !task->scheduler->closing && suspects_a_list(audit)) {
        audit->looks_again = true;
        task_queue(task, PRIORITY_OBSERVER);
        return;
    }
    FOR_EACH_NODE (node, nodes->all) {
        const uint32_t concerns = concerns_of(nodes, node);
        for (uint32_t concern = 0; concern < CONCERNS; concern++) {
            if ((concerns >> concern & 1) != 0) {
                advise(audit, concern_texts[concern].level, node, concern_texts[concern].line);
            }
        }
    }
    for (uint32_t slot = 0; slot < LIST_SLOTS; slot++) {
        const struct list_note *rival = rival_in(audit, slot);
        if (rival != NULL) {
            accuse(audit, rival);
        }
    }
    uint64_t highest = 0;
    for (uint32_t slot = 0; slot < FENCE_SLOTS; slot++) {
        highest = audit->marks[slot] > highest ? audit->marks[slot] : highest;
    }
    char line[LOG_LINE_SIZE];
    struct text text = TEXT_IN(line);
    const uint64_t wall_us = audit->wall_us + (uint64_t)((now_ns - audit->started_ns) / NS_PER_US);
    if (audit_mark(highest, wall_us, audit->guard_ms, &text)) {
        /* Marks cannot be lowered, so as a failure this would block all maintenance for good. */
        advise(audit, REDLOCK_LOG_WARNING, REDLOCK_NO_NODE, line);
    }
    observer_finish(&audit->observer,
                    is_quorum(nodes, task->round.yes) ? REDLOCK_OK : REDLOCK_NO_QUORUM);
}

static void on_finished(const redlock_finding *finding, redlock_status status, void *data) {
    (void)finding;
    const struct audit *audit = data;
    audit->on_advice(NULL, status, audit->data);
}

bool audit_begin(struct observers *observers, uint64_t guard_ms, redlock_advice_cb on_advice,
                 void *data) {
    static const struct task_type type = {start, answered, observer_decide, tell};
    struct audit *audit = NULL;
    const size_t size = sizeof *audit + observers->scheduler->nodes.count * sizeof audit->notes[0];
    audit = observer_begin(observers, &type, size, span_of(""), span_of(""), on_finished, NULL);
    if (audit != NULL) {
        audit->observer.data = audit;
        audit->on_advice = on_advice;
        audit->data = data;
        audit->guard_ms = guard_ms;
    }
    return audit != NULL;
}
