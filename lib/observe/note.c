#include "observe/note.h"

/* The same for the same entries in any order. */
static uint32_t list_digest(const struct nodes *nodes) {
    uint32_t digest = 0;
    FOR_EACH_NODE (node, nodes->all) {
        /* Squared, or lists of consecutive ports would often have the same sum. */
        const uint64_t hash = fnv_hash(span_of(nodes->at[node].label));
        digest += (uint32_t)(hash * hash >> 16);
    }
    return digest;
}

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)now_ns, (void)wall_us;
    const uint32_t confirmed = nodeset_count(task->round.yes);
    observer_open(task, OP_NOTE);
    round_send(&task->round, ALL_NODES, (struct command){.number = confirmed});
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    if (task->round.id == 1 && task->round.yes != 0 && !task->scheduler->closing) {
        task_queue(task, PRIORITY_OBSERVER);
    } else {
        observer_finish((struct observer *)task, REDLOCK_OK);
    }
}

bool note_begin(struct observers *observers, redlock_finding_cb on_finding, void *data) {
    static const struct task_type type = {start, NULL, observer_decide, tell};
    const struct nodes *nodes = &observers->scheduler->nodes;
    char list[32];
    struct text text = TEXT_IN(list);
    text_add(&text, "%u %u", list_digest(nodes), nodes->count);
    return observer_begin(observers, &type, sizeof(struct observer), span_of(""), span_of(list),
                          on_finding, data) != NULL;
}
