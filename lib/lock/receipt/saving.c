#include "lock/receipt/saving.h"

#include <stdlib.h>
#include <string.h>

/* It outwaits a short stall of the nodes that it needs. */
enum { PATIENCE_TIMEOUTS = 2 };

struct saving {
    struct task task; /* comes first */
    struct saving_request request;
    struct receipt receipt; /* the old one, and in the end the new */
    uint64_t new_token;
    int64_t give_up_ns;
    int64_t valid_until_ns; /* answers count until then */
    nodeset confirmed;      /* the save */
    nodeset healed;         /* have taken the new token */
    enum {
        STAGE_FINDING, /* the lock on a quorum, so that it is worth extending */
        STAGE_SAVING,
        STAGE_FINDING_AGAIN, /* or a heal may have come after another's adoption and release */
    } stage;
    bool is_broken;
    redlock_status status; /* REDLOCK_PENDING until it is over */
    char key[];            /* and then the receipt's tokens, and the label if there is one */
};

static void start(struct task *task, int64_t now_ns, uint64_t wall_us) {
    (void)wall_us;
    struct saving *saving = (struct saving *)task;
    const struct receipt *receipt = &saving->receipt;
    const struct locks *locks = saving->request.locks;
    const uint32_t ttl_ms = saving->request.ttl_ms;
    struct round *round = &task->round;
    saving->valid_until_ns =
        earlier(saving->valid_until_ns, now_ns + locks_validity_ns(locks, ttl_ms));
    const bool is_saving = saving->stage == STAGE_SAVING;
    const nodeset barred = round->nodes->all & ~(receipt->confirmed | receipt->healed);
    /* Every node that confirms is one more that the adopter can do without. */
    const int64_t wait_ns =
        earlier(task->scheduler->timeout_ns, (saving->valid_until_ns - now_ns) / 2);
    round_open(round,
               (struct request){
                   .op = is_saving ? OP_SAVE : OP_FIND,
                   .deadline_ns = now_ns + wait_ns,
                   .born_before_ns = locks_born_before_ns(locks, (uint32_t)receipt->ttl_ms, now_ns),
                   .carried = saving->request.carried,
                   .carried_until_ns =
                       locks_carried_until_ns(locks, saving->request.valid_until_ns, now_ns),
                   .barred = barred});
    struct command command = {.token = saving->new_token,
                              .ttl_ms = is_saving ? ttl_ms : 0,
                              .writer.fence = receipt->fence};
    round_send(round, receipt->confirmed, command);
    command.writer.takes = TAKES_NEXT_TOKEN;
    round_send(round, receipt->healed & ~receipt->confirmed, command);
    command.writer.takes = TAKES_EITHER_AS_NEW;
    round_send(round, is_saving ? barred : 0, command);
}

static void answered(struct task *task, uint32_t node, const struct command *command,
                     const struct answer *answer, bool counted) {
    (void)command, (void)counted;
    struct saving *saving = (struct saving *)task;
    saving->is_broken |= answer->result.extension.code == EXTENSION_SEALED;
    if (saving->stage == STAGE_SAVING && answer->result.extension.code == EXTENSION_HEALED) {
        saving->healed |= nodeset_of(node);
    }
}

static void finish(struct saving *saving, redlock_status status) {
    struct round *round = &saving->task.round;
    struct receipt *receipt = &saving->receipt;
    task_drop_round(&saving->task);
    saving->status = status;
    receipt->confirmed = saving->confirmed;
    receipt->healed = saving->healed;
    /* Where no receipt will name the new token, it would only be in the way. But on a barred node
     * it may have replaced a token that is still relied on. */
    const bool is_stale = status == REDLOCK_EXPIRED || status == REDLOCK_BROKEN;
    const nodeset kept = status == REDLOCK_OK ? receipt->healed
                         : is_stale           ? 0
                                              : round->request.barred;
    round_clean_up(round, RESIDUE_TOKEN, ~kept & ~receipt->confirmed,
                   (struct command){.op = OP_RELEASE, .token = saving->new_token});
    task_notify(&saving->task);
}

/* REDLOCK_PENDING while it is worth waiting. */
static redlock_status judge(const struct saving *saving, int64_t now_ns) {
    const struct round *round = &saving->task.round;
    const nodeset votes = round->yes & round->voters;
    const bool is_late = now_ns >= saving->valid_until_ns;
    if (saving->task.scheduler->closing) {
        return REDLOCK_CLOSED;
    }
    if (is_late && saving->request.valid_until_ns != 0) {
        return REDLOCK_EXPIRED;
    }
    const bool has_time = !is_late && now_ns < saving->give_up_ns;
    if (!round->running) {
        return has_time ? REDLOCK_PENDING : REDLOCK_NO_QUORUM;
    }
    if (saving->is_broken) {
        return REDLOCK_BROKEN;
    }
    if (is_quorum(round->nodes, votes) && !is_late) {
        const bool waits =
            saving->stage == STAGE_SAVING && round_awaited(round, now_ns) != 0 && has_time;
        return waits ? REDLOCK_PENDING : REDLOCK_OK;
    }
    const bool may_win = is_quorum(round->nodes, votes | (round->pending & round->voters));
    return has_time && (may_win || round_awaited(round, now_ns) != 0)
               ? REDLOCK_PENDING
               : receipt_failure(round, now_ns);
}

/* Nobody can adopt a lock while it is being detached. */
static bool must_find_again(const struct saving *saving) {
    return saving->stage == STAGE_SAVING && saving->healed != 0 &&
           saving->request.valid_until_ns == 0;
}

static void queue_next_round(struct saving *saving, int64_t now_ns) {
    saving->give_up_ns = now_ns + PATIENCE_TIMEOUTS * saving->task.scheduler->timeout_ns;
    task_drop_round(&saving->task);
    task_queue(&saving->task, PRIORITY_EXTENSION);
}

static int64_t decide(struct task *task, int64_t now_ns) {
    struct saving *saving = (struct saving *)task;
    if (saving->status != REDLOCK_PENDING) {
        return NEVER;
    }
    const redlock_status status = judge(saving, now_ns);
    if (saving->stage != STAGE_FINDING_AGAIN) {
        saving->confirmed = task->round.yes & ~task->round.request.barred;
    }
    if (status == REDLOCK_OK && saving->stage == STAGE_FINDING) {
        saving->stage = STAGE_SAVING;
        saving->valid_until_ns = NEVER;
        queue_next_round(saving, now_ns);
    } else if (status == REDLOCK_OK && must_find_again(saving)) {
        saving->stage = STAGE_FINDING_AGAIN;
        queue_next_round(saving, now_ns);
    } else if (status != REDLOCK_PENDING) {
        finish(saving, status);
        return NEVER;
    }
    const int64_t deadline_ns = task->round.request.deadline_ns;
    return earlier(task->round.running && deadline_ns > now_ns ? deadline_ns : NEVER,
                   earlier(saving->give_up_ns, saving->valid_until_ns));
}

static void tell(struct task *task, int64_t now_ns) {
    (void)now_ns;
    struct saving *saving = (struct saving *)task;
    const struct saving_request *request = &saving->request;
    struct receipt *receipt = &saving->receipt;
    char text[REDLOCK_RECEIPT_SIZE];
    memcpy(receipt->token, receipt->next_token, TOKEN_LENGTH);
    keyspace_token(request->keyspace, saving->new_token, receipt->next_token);
    receipt_write(receipt, task->round.nodes, request->keyspace->prefix, text);
    if (request->named != NULL) {
        *request->named = receipt->confirmed | receipt->healed;
    }
    request->on_receipt(saving->status == REDLOCK_OK ? text : NULL, saving->status, request->data);
    task_end(task);
}

bool saving_begin(const struct saving_request *request) {
    static const struct task_type type = {start, answered, decide, tell, NULL};
    const struct receipt *receipt = request->receipt;
    const struct span prefix = request->keyspace->prefix;
    struct scheduler *scheduler = request->locks->scheduler;
    const struct span owner = span_of(receipt->owner);
    const size_t key_length = prefix.length + receipt->name_length;
    const size_t size = sizeof(struct saving) + key_length + RECEIPT_TOKENS_SIZE;
    struct saving *saving = malloc(label_end(size, owner.length));
    if (saving == NULL) {
        return false;
    }
    const bool is_detach = request->valid_until_ns != 0;
    *saving =
        (struct saving){.request = *request,
                        .receipt = *receipt,
                        .new_token = token_successor(receipt->token, ++request->locks->successors),
                        .give_up_ns = request->now_ns + PATIENCE_TIMEOUTS * scheduler->timeout_ns,
                        .valid_until_ns = is_detach ? request->valid_until_ns : NEVER,
                        .stage = is_detach ? STAGE_SAVING : STAGE_FINDING,
                        .status = REDLOCK_PENDING};
    memcpy(mempcpy(saving->key, prefix.bytes, prefix.length), receipt->name, receipt->name_length);
    receipt_put_tokens(receipt, saving->key + key_length);
    if (!task_begin(&saving->task, &type, scheduler, (struct span){saving->key, key_length})) {
        return false;
    }
    if (owner.length > 0) {
        topic_add_label(&saving->task.round.topic, size, owner);
        saving->task.round.topic.label->since_ms = receipt->since_ms;
    }
    /* A detach cannot be repeated, so it waits for a quorum as a renewal does. */
    task_queue(&saving->task, is_detach ? PRIORITY_RENEWAL : PRIORITY_EXTENSION);
    task_changed(&saving->task);
    return true;
}
