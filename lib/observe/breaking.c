#include "observe/breaking.h"

#include <string.h>

#include "observe/sights.h"

enum { LOOKS_MAX = 3, SEAL_ROUNDS_MAX = 5, WHOSE_SIZE = TOKEN_LENGTH + 1 + REDLOCK_OWNER_MAX + 1 };

struct breaking {
    struct observer observer;
    bool is_forced;
    char owner[REDLOCK_OWNER_MAX + 1]; /* "" for any */
    uint64_t wall_ms;
    bool has_looked;
    bool deletes;
    uint32_t looks;
    struct view view;
    uint32_t seal_rounds;
    int64_t end_ns;       /* the latest expiry of the holder's keys */
    int64_t sealed_to_ns; /* what the latest round has asked for */
    nodeset sealed;       /* at some time */
    struct {
        uint64_t left_ms; /* by an answer that has not been dated yet */
        int64_t end_ns;
    } keys[REDLOCK_NODES_MAX];
    struct sight sights[]; /* by node */
};

/* A seal that is gone long before its time went with the holder's release, and must not come back.
 */
static bool may_seal_if_free(const struct breaking *breaking, uint32_t node, int64_t now_ns) {
    const int64_t lands_by_ns = now_ns + breaking->observer.task.scheduler->timeout_ns;
    return breaking->seal_rounds > 0 &&
           (!nodeset_has(breaking->sealed, node) || breaking->keys[node].end_ns <= lands_by_ns);
}

static void send_seals(struct breaking *breaking, int64_t now_ns) {
    struct task *task = &breaking->observer.task;
    /* The first round only shows whether the holder is still there. */
    const int64_t ttl_ms =
        breaking->seal_rounds == 0 ? 0 : later(breaking->end_ns - now_ns, 0) / NS_PER_MS + 1;
    const uint32_t capped_ms = (uint32_t)earlier(ttl_ms, UINT32_MAX);
    breaking->sealed_to_ns = breaking->seal_rounds == 0 ? 0 : breaking->end_ns;
    observer_open(task, OP_SEAL);
    FOR_EACH_NODE (node, task->round.nodes->all) {
        round_send(&task->round, nodeset_of(node),
                   (struct command){.number = breaking->view.holder->finding.holder,
                                    .ttl_ms = capped_ms,
                                    .flag = may_seal_if_free(breaking, node, now_ns)});
    }
    breaking->seal_rounds++;
}

/* Where no holder is seen on a quorum, force deletes each node's own key. */
static void send_evictions(struct breaking *breaking) {
    struct task *task = &breaking->observer.task;
    const bool is_clear =
        is_quorum(task->round.nodes, breaking->view.holding) || !breaking->is_forced;
    const struct sight *holder = is_clear ? breaking->view.holder : NULL;
    observer_open(task, OP_EVICT);
    FOR_EACH_NODE (node, task->round.nodes->all) {
        const struct sight *sight = holder != NULL ? holder : &breaking->sights[node];
        const bool is_lock = sight->finding.state == REDLOCK_KEY_HELD;
        round_send(&task->round, nodeset_of(node),
                   (struct command){.number = is_lock ? sight->finding.holder : 0});
    }
}

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    struct breaking *breaking = (struct breaking *)task;
    if (!breaking->has_looked) {
        breaking->wall_ms = wall_us / 1000;
        observer_open(task, OP_INSPECT);
        round_send(&task->round, ALL_NODES, (struct command){0});
    } else if (breaking->deletes) {
        send_evictions(breaking);
    } else {
        send_seals(breaking, now_ns);
    }
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    struct breaking *breaking = (struct breaking *)task;
    if (counted && answer->cause == REDLOCK_NODE_OK && command->op == OP_INSPECT &&
        !breaking->has_looked) {
        sight_read(&breaking->sights[node], answer);
        breaking->keys[node].left_ms = breaking->sights[node].finding.ttl_ms;
    } else if (counted && command->op == OP_SEAL) {
        breaking->keys[node].left_ms = answer->left_ms;
    }
}

/* Answers have no time of their own, so each is dated at the decision that follows it. */
static int64_t decide(struct task *task, int64_t now_ns) {
    struct breaking *breaking = (struct breaking *)task;
    FOR_EACH_NODE (node, task->round.nodes->all) {
        if (breaking->keys[node].left_ms != 0) {
            breaking->keys[node].end_ns = now_ns + ms_to_ns(breaking->keys[node].left_ms);
            breaking->keys[node].left_ms = 0;
        }
    }
    return observer_decide(task, now_ns);
}

static void take_ends(struct breaking *breaking, nodeset nodes) {
    FOR_EACH_NODE (node, nodes) {
        breaking->end_ns = later(breaking->end_ns, breaking->keys[node].end_ns);
    }
}

/* These two return whether another round is to come, and else set the result. */
static bool judge_look(struct breaking *breaking, redlock_status *result) {
    struct round *round = &breaking->observer.task.round;
    const struct view *view = &breaking->view;
    /* A holder may have its quorum on nodes that we cannot see. */
    sights_sum_up(breaking->sights, &breaking->observer, round->nodes->all & ~round->yes,
                  breaking->wall_ms, &breaking->view);
    breaking->has_looked = true;
    breaking->looks++;
    breaking->seal_rounds = breaking->sealed = 0;
    breaking->end_ns = 0;
    const redlock_verdict verdict = view->summary.verdict;
    /* Its holder has let go, so no deletion can overlap anyone. */
    breaking->deletes = breaking->is_forced || verdict == REDLOCK_VERDICT_RESTING;
    const bool is_anothers = view->holder != NULL && breaking->owner[0] != '\0' &&
                             strcmp(view->holder->owner, breaking->owner) != 0;
    *result = verdict == REDLOCK_VERDICT_NO_QUORUM                ? REDLOCK_NO_QUORUM
              : verdict == REDLOCK_VERDICT_BLOCKED || is_anothers ? REDLOCK_BUSY
                                                                  : REDLOCK_OK;
    take_ends(breaking, view->holding);

    struct label *label = round->topic.label;
    struct text text = text_in(label->text, WHOSE_SIZE);
    text_add(&text, "%s %s", view->holder != NULL ? view->holder->token : "", breaking->owner);
    label->length = text.length;
    return *result == REDLOCK_OK &&
           (view->holder != NULL || (breaking->is_forced && verdict == REDLOCK_VERDICT_CONTENDED));
}

static bool judge_seals(struct breaking *breaking, int64_t now_ns, redlock_status *result) {
    const struct round *round = &breaking->observer.task.round;
    const struct nodes *nodes = round->nodes;
    redlock_summary *summary = &breaking->view.summary;
    take_ends(breaking, round->yes);
    FOR_EACH_NODE (node, round->yes) {
        breaking->keys[node].end_ns = later(breaking->keys[node].end_ns, breaking->sealed_to_ns);
    }
    breaking->sealed |= round->yes;
    const bool is_gone = is_quorum(nodes, round->no);
    const bool is_broken =
        !is_quorum(nodes, nodes->all & ~round->yes) && breaking->sealed_to_ns >= breaking->end_ns;
    summary->ttl_ms = is_gone ? 0 : (uint64_t)(later(breaking->end_ns - now_ns, 0) / NS_PER_MS);
    *result = is_gone || is_broken ? REDLOCK_OK : REDLOCK_UNCONFIRMED;
    return *result != REDLOCK_OK && breaking->sealed != 0 &&
           breaking->seal_rounds < SEAL_ROUNDS_MAX;
}

static void tell(struct task *task, int64_t now_ns) {
    struct breaking *breaking = (struct breaking *)task;
    const struct round *round = &task->round;
    redlock_status result = REDLOCK_OK;
    if (task->scheduler->closing) {
        observer_finish(&breaking->observer, REDLOCK_CLOSED);
        return;
    }
    if (round->request.op != OP_INSPECT && breaking->seal_rounds <= 1 &&
        is_quorum(round->nodes, round->no)) {
        /* It has changed hands since the look, or its holder has swapped its token. */
        breaking->has_looked = false;
        result = REDLOCK_UNCONFIRMED;
        if (breaking->looks < LOOKS_MAX) {
            task_queue(task, PRIORITY_OBSERVER);
            return;
        }
    } else if (round->request.op == OP_EVICT) {
        breaking->view.summary.ttl_ms = 0;
        result = is_quorum(round->nodes, round->yes | round->no) ? REDLOCK_OK : REDLOCK_UNCONFIRMED;
    } else if (round->request.op == OP_SEAL ? judge_seals(breaking, now_ns, &result)
                                            : judge_look(breaking, &result)) {
        task_queue(task, PRIORITY_OBSERVER);
        return;
    }
    breaking->observer.on_summary(&breaking->view.summary, REDLOCK_OK, breaking->observer.data);
    observer_finish(&breaking->observer, result);
}

bool breaking_begin(struct observers *observers, struct span name,
                    const redlock_break_options *options, redlock_summary_cb on_summary,
                    void *data) {
    static const struct task_type type = {start, answered, decide, tell};
    static const char room[WHOSE_SIZE];
    struct breaking *breaking = NULL;
    const size_t size = sizeof *breaking + observers->scheduler->nodes.count * sizeof(struct sight);
    breaking = observer_begin(observers, &type, label_end(size, sizeof room), observers->prefix,
                              name, NULL, data);
    if (breaking != NULL) {
        topic_add_label(&breaking->observer.task.round.topic, size,
                        (struct span){room, sizeof room});
        breaking->observer.on_summary = on_summary;
        breaking->is_forced = options->force;
        span_copy(breaking->owner, sizeof breaking->owner, span_of(options->owner));
    }
    return breaking != NULL;
}
