#include "observe/inspect.h"

#include "observe/sights.h"

struct inspection {
    struct observer observer;
    redlock_finding findings[]; /* by node */
};

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)now_ns, (void)wall_us;
    observer_open(task, OP_INSPECT);
    round_send(&task->round, ALL_NODES, (struct command){0});
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command;
    if (counted && answer->cause == REDLOCK_NODE_OK) {
        ((struct inspection *)task)->findings[node] = finding_of(answer);
    }
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct inspection *inspection = (struct inspection *)task;
    const struct round *round = &task->round;
    nodeset free_on = 0;
    FOR_EACH_NODE (node, round->nodes->all) {
        free_on |= inspection->findings[node].state == REDLOCK_KEY_FREE ? nodeset_of(node) : 0;
        observer_report(&inspection->observer, node, round->topic.key, inspection->findings[node]);
    }
    observer_finish(&inspection->observer, !is_quorum(round->nodes, round->yes) ? REDLOCK_NO_QUORUM
                                           : is_quorum(round->nodes, round->yes & free_on)
                                               ? REDLOCK_OK
                                               : REDLOCK_BUSY);
}

bool inspect_begin(struct observers *observers, struct span name, redlock_finding_cb on_finding,
                   void *data) {
    static const struct task_type type = {start, answered, observer_decide, tell, NULL};
    const size_t size =
        sizeof(struct inspection) + observers->scheduler->nodes.count * sizeof(redlock_finding);
    return observer_begin(observers, &type, size, observers->prefix, name, on_finding, data) !=
           NULL;
}
