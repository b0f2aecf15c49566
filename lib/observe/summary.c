#include "observe/summary.h"

#include "observe/sights.h"

struct summing {
    struct observer observer;
    struct list *order;
    struct list in_order;
    bool is_hasty;
    bool is_over;
    uint64_t wall_ms;
    struct sight sights[]; /* by node */
};

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)now_ns;
    ((struct summing *)task)->wall_ms = wall_us / 1000;
    observer_open(task, OP_INSPECT);
    round_send(&task->round, ALL_NODES, (struct command){0});
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command;
    struct summing *summing = (struct summing *)task;
    if (counted && answer->cause == REDLOCK_NODE_OK) {
        sight_read(&summing->sights[node], answer);
        if (summing->is_hasty && sights_agree(summing->sights, &task->round)) {
            task->round.request.not_awaited = ALL_NODES;
        }
    }
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct summing *summing = (struct summing *)task;
    struct list *order = summing->order;
    summing->is_over = true;
    if (order != NULL && order->next != &summing->in_order) {
        return;
    }
    list_remove(&summing->in_order);
    if (order != NULL && !list_alone(order)) {
        struct summing *next = CONTAINER_OF(order->next, struct summing, in_order);
        if (next->is_over) {
            task_notify(&next->observer.task);
        }
    }
    struct view view;
    sights_sum_up(summing->sights, &summing->observer, 0, summing->wall_ms, &view);
    if (!task->scheduler->closing) {
        summing->observer.on_summary(&view.summary, REDLOCK_OK, summing->observer.data);
    }
    observer_finish(&summing->observer, view.summary.verdict == REDLOCK_VERDICT_NO_QUORUM
                                            ? REDLOCK_NO_QUORUM
                                            : REDLOCK_OK);
}

bool summary_begin(struct observers *observers, const struct summary_request *request) {
    static const struct task_type type = {start, answered, observer_decide, tell, NULL};
    struct summing *summing = NULL;
    const size_t size = sizeof *summing + observers->scheduler->nodes.count * sizeof(struct sight);
    summing = observer_begin(observers, &type, size, observers->prefix, request->name, NULL,
                             request->data);
    if (summing == NULL) {
        return false;
    }
    summing->observer.on_summary = request->on_summary;
    summing->is_hasty = request->is_hasty;
    summing->order = request->order;
    list_init(&summing->in_order);
    if (request->order != NULL) {
        list_append(request->order, &summing->in_order);
    }
    return true;
}
