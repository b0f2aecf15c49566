#include "observe/marks.h"

struct copy {
    struct observer observer;
    bool forgets_lists;
    bool has_read;
    nodeset failed;
    uint64_t marks[FENCE_SLOTS];
    char text[FENCE_SLOTS * sizeof "1023 9223372036854775807 "];
};

void marks_merge(uint64_t marks[FENCE_SLOTS], const struct answer *answer) {
    struct span rest = answer->reply.values[1].text;
    for (uint64_t pair[2]; span_take_numbers(&rest, pair, 2);) {
        /* A damaged mark must not spread. */
        if (pair[0] < FENCE_SLOTS && pair[1] <= MARK_MAX && pair[1] > marks[pair[0]]) {
            marks[pair[0]] = pair[1];
        }
    }
}

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)now_ns, (void)wall_us;
    struct copy *copy = (struct copy *)task;
    struct text text = TEXT_IN(copy->text);
    for (uint32_t slot = 0; slot < FENCE_SLOTS; slot++) {
        if (copy->marks[slot] != 0) {
            text_add(&text, "%u %llu ", slot, (unsigned long long)copy->marks[slot]);
        }
    }
    task->round.topic.key = (struct span){text.buffer, text.length};
    observer_open(task, copy->has_read ? OP_CARRY : OP_SURVEY);
    round_send(&task->round, ALL_NODES, (struct command){.number = copy->forgets_lists});
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)node;
    if (counted && command->op == OP_SURVEY && answer->cause == REDLOCK_NODE_OK) {
        marks_merge(((struct copy *)task)->marks, answer);
    }
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct copy *copy = (struct copy *)task;
    const struct round *round = &task->round;
    const bool has_quorum = is_quorum(round->nodes, round->yes);
    FOR_EACH_NODE (node, round->nodes->all & ~round->yes & ~copy->failed) {
        copy->failed |= nodeset_of(node);
        observer_report(&copy->observer, node, copy->observer.observers->prefix,
                        (redlock_finding){0});
    }
    if (!copy->has_read && has_quorum && !task->scheduler->closing) {
        copy->has_read = true;
        task_queue(task, PRIORITY_OBSERVER);
    } else {
        observer_finish(&copy->observer, !has_quorum         ? REDLOCK_NO_QUORUM
                                         : copy->failed != 0 ? REDLOCK_UNCONFIRMED
                                                             : REDLOCK_OK);
    }
}

bool marks_copy_begin(struct observers *observers, bool forgets_lists,
                      redlock_finding_cb on_finding, void *data) {
    static const struct task_type type = {start, answered, observer_decide, tell};
    struct copy *copy =
        observer_begin(observers, &type, sizeof *copy, span_of(""), span_of(""), on_finding, data);
    if (copy != NULL) {
        copy->forgets_lists = forgets_lists;
    }
    return copy != NULL;
}
