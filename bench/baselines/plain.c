/* What a C programmer would write: hiredis's async API on its libuv adapter, deciding at the
 * quorum, with a cached script for each release. */
#include <adapters/libuv.h>
#include <async.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "baseline.h"

struct round {
    struct slot *slot;
    void (*on_quorum)(struct slot *slot);
    uint32_t answers;
};

static redisAsyncContext *nodes[BASELINE_NODES_MAX];
static uint32_t node_count;
static uint64_t unanswered;
static uint64_t serial;
static char sha[41];

static void on_reply(redisAsyncContext *node, void *answer, void *data) {
    (void)node;
    const redisReply *reply = answer;
    struct round *round = data;
    if (reply == NULL || (reply->type != REDIS_REPLY_STATUS && reply->integer != 1)) {
        give_up("a node refused a command");
    }
    unanswered--;
    if (++round->answers == node_count / 2 + 1) {
        round->on_quorum(round->slot);
    }
    if (round->answers == node_count) {
        free(round);
    }
}

static struct round *start_round(struct slot *slot, void (*on_quorum)(struct slot *slot)) {
    struct round *round = allocate(1, sizeof *round);
    *round = (struct round){slot, on_quorum, 0};
    unanswered += node_count;
    return round;
}

void client_acquire(struct slot *slot) {
    struct round *round = start_round(slot, cycle_acquired);
    slot->state = allocate(1, 32);
    (void)snprintf(slot->state, 32, "%031" PRIx64, ++serial);
    for (uint32_t i = 0; i < node_count; i++) {
        redisAsyncCommand(nodes[i], on_reply, round, "SET %s %s NX PX %d", slot->name, slot->state,
                          CYCLE_TTL_MS);
    }
}

void client_release(struct slot *slot) {
    struct round *round = start_round(slot, cycle_released);
    for (uint32_t i = 0; i < node_count; i++) {
        redisAsyncCommand(nodes[i], on_reply, round, "EVALSHA %s 1 %s %s", sha, slot->name,
                          slot->state);
    }
    free(slot->state);
}

void client_poll(void) {
    uv_run(uv_default_loop(), UV_RUN_ONCE);
}

static void on_loaded(redisAsyncContext *node, void *answer, void *data) {
    (void)node, (void)data;
    const redisReply *reply = answer;
    if (reply == NULL || reply->type != REDIS_REPLY_STRING) {
        give_up("a node refused the script");
    }
    (void)snprintf(sha, sizeof sha, "%s", reply->str);
    unanswered--;
}

void baseline_open(const uint16_t *ports, uint32_t count) {
    static const char script[] = "if redis.call('GET', KEYS[1]) == ARGV[1] then return "
                                 "redis.call('DEL', KEYS[1]) end return 0";
    for (node_count = 0; node_count < count; node_count++, unanswered++) {
        redisAsyncContext *node = redisAsyncConnect("127.0.0.1", ports[node_count]);
        if (node == NULL || node->err != 0 ||
            redisLibuvAttach(node, uv_default_loop()) != REDIS_OK) {
            give_up("cannot connect");
        }
        redisAsyncCommand(node, on_loaded, NULL, "SCRIPT LOAD %s", script);
        nodes[node_count] = node;
    }
    baseline_drain();
}

void baseline_drain(void) {
    while (unanswered > 0) {
        client_poll();
    }
}
