#include "observe/summary.h"

#include "observe/queue.h"
#include "observe/sights.h"

struct summing {
    struct observer observer;
    struct list *order;
    struct list in_order;
    bool is_hasty;
    enum { READING_KEY, READING_QUEUE, READ } stage;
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

static void on_queue(const uint64_t *waiters, void *data) {
    struct summing *summing = data;
    FOR_EACH_NODE (node, summing->observer.task.round.yes) {
        summing->sights[node].finding.waiters += waiters[node];
    }
    summing->stage = READ;
    task_notify(&summing->observer.task);
}

/* Those who wait for a slot are in its semaphore's queue. Returns whether that is being read. */
static bool read_queue(struct summing *summing) {
    const struct task *task = &summing->observer.task;
    uint32_t slots = 0;
    FOR_EACH_NODE (node, task->round.yes) {
        slots = summing->sights[node].slots > slots ? summing->sights[node].slots : slots;
    }
    return slots != 0 && !task->scheduler->closing &&
           queue_begin(summing->observer.observers, task->round.topic.key, slots, on_queue,
                       summing);
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct summing *summing = (struct summing *)task;
    struct list *order = summing->order;
    if (summing->stage == READING_KEY) {
        summing->stage = read_queue(summing) ? READING_QUEUE : READ;
    }
    if (summing->stage != READ || (order != NULL && order->next != &summing->in_order)) {
        return;
    }
    list_remove(&summing->in_order);
    if (order != NULL && !list_alone(order)) {
        struct summing *next = CONTAINER_OF(order->next, struct summing, in_order);
        if (next->stage == READ) {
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
