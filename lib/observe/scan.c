#include "observe/scan.h"

#include <stdlib.h>
#include <string.h>

struct scan {
    struct observer observer;
    enum op op;
    uint32_t expire_ms;
    nodeset scanning;
    nodeset spare;   /* for a list: not needed unless another fails */
    uint32_t wanted; /* more nodes, from those that answer first */
    bool incomplete;
    struct page {
        uint64_t cursor;
        struct span *keys; /* with their bytes behind them */
        size_t key_count;
    } pages[]; /* by node */
};

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)now_ns, (void)wall_us;
    const struct scan *scan = (struct scan *)task;
    observer_open(task, scan->op);
    FOR_EACH_NODE (node, scan->scanning) {
        round_send(&task->round, nodeset_of(node),
                   (struct command){.number = scan->pages[node].cursor, .ttl_ms = scan->expire_ms});
    }
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command;
    struct scan *scan = (struct scan *)task;
    if (!counted || answer->cause != REDLOCK_NODE_OK || !nodeset_has(scan->scanning, node)) {
        return;
    }
    if (nodeset_has(scan->spare, node)) {
        scan->spare &= ~nodeset_of(node);
        scan->wanted--;
        scan->scanning &= scan->wanted == 0 ? ~scan->spare : ALL_NODES;
        task->round.request.not_awaited = ~scan->scanning;
    }
    const struct value *keys = answer->reply.values + 2;
    const size_t count = answer->reply.count - 2;
    size_t size = count * sizeof(struct span);
    for (size_t i = 0; i < count; i++) {
        size += keys[i].text.length;
    }
    struct span *copies = malloc(size + 1);
    if (copies == NULL) {
        task->round.causes[node] = REDLOCK_NODE_NO_MEMORY;
        return;
    }
    char *bytes = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = (struct span){bytes, keys[i].text.length};
        bytes = mempcpy(bytes, keys[i].text.bytes, keys[i].text.length);
    }
    scan->pages[node] = (struct page){answer->number, copies, count};
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct scan *scan = (struct scan *)task;
    const redlock_finding finding = {.state = REDLOCK_KEY_NO_EXPIRY, .ttl_ms = scan->expire_ms};
    FOR_EACH_NODE (node, scan->scanning) {
        struct page *page = &scan->pages[node];
        if (task->round.causes[node] != REDLOCK_NODE_OK) {
            observer_report(&scan->observer, node, scan->observer.observers->prefix, finding);
            scan->incomplete = true;
            page->cursor = 0;
            scan->wanted += !nodeset_has(scan->spare, node);
            scan->spare &= ~nodeset_of(node);
        }
        for (size_t i = 0; i < page->key_count; i++) {
            observer_report(&scan->observer, node, page->keys[i], finding);
        }
        free(page->keys);
        *page = (struct page){.cursor = page->cursor};
        scan->scanning &= page->cursor == 0 ? ~nodeset_of(node) : ALL_NODES;
    }
    scan->scanning |= scan->wanted > 0 ? scan->spare : 0;
    if (scan->scanning != 0 && !task->scheduler->closing) {
        task_queue(task, PRIORITY_OBSERVER);
    } else {
        observer_finish(&scan->observer, scan->incomplete ? REDLOCK_UNCONFIRMED : REDLOCK_OK);
    }
}

bool scan_begin(struct observers *observers, enum op op, struct span pattern, uint32_t expire_ms,
                redlock_finding_cb on_finding, void *data) {
    static const struct task_type type = {start, answered, observer_decide, tell, NULL};
    const struct nodes *nodes = &observers->scheduler->nodes;
    char escaped[2 * PREFIX_MAX];
    size_t length = 0;
    for (size_t i = 0; i < observers->prefix.length; i++) {
        if (op != OP_SLOTS && strchr("*?[]\\", observers->prefix.bytes[i]) != NULL) {
            escaped[length++] = '\\';
        }
        escaped[length++] = observers->prefix.bytes[i];
    }
    struct scan *scan =
        observer_begin(observers, &type, sizeof *scan + nodes->count * sizeof(struct page),
                       (struct span){escaped, length}, pattern, on_finding, data);
    if (scan != NULL) {
        scan->op = op;
        scan->expire_ms = expire_ms;
        scan->scanning = nodes->all;
        /* A name that is not free has a key on some node of any quorum. */
        scan->spare = op == OP_LIST ? nodes->all : 0;
        scan->wanted = nodes->count / 2 + 1;
    }
    return scan != NULL;
}
