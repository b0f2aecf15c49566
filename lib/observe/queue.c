#include "observe/queue.h"

#include <string.h>

struct queue_reading {
    struct observer observer;
    queue_cb on_queue;
    uint64_t waiters[]; /* by node */
};

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)now_ns, (void)wall_us;
    observer_open(task, OP_QUEUE);
    round_send(&task->round, ALL_NODES, (struct command){0});
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command;
    if (counted && answer->cause == REDLOCK_NODE_OK) {
        ((struct queue_reading *)task)->waiters[node] = answer->number;
    }
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct queue_reading *reading = (struct queue_reading *)task;
    reading->on_queue(reading->waiters, reading->observer.data);
    observer_finish(&reading->observer, REDLOCK_OK);
}

bool queue_begin(struct observers *observers, struct span key, uint32_t slots, queue_cb on_queue,
                 void *data) {
    static const struct task_type type = {start, answered, observer_decide, tell, NULL};
    char suffix[sizeof "#4294967295" POOL_SUFFIX];
    struct text pool = TEXT_IN(suffix);
    const char *hash = memrchr(key.bytes, '#', key.length);
    if (slots != 0 && hash != NULL && hash >= key.bytes + observers->prefix.length) {
        key.length = (size_t)(hash - key.bytes);
        text_add(&pool, "#%u" POOL_SUFFIX, slots);
    }
    struct queue_reading *reading = NULL;
    const size_t size = sizeof *reading + observers->scheduler->nodes.count * sizeof(uint64_t);
    reading =
        observer_begin(observers, &type, size, key, (struct span){suffix, pool.length}, NULL, data);
    if (reading != NULL) {
        reading->on_queue = on_queue;
    }
    return reading != NULL;
}
