#include "doctor/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

#include "client/calls.h"

enum { TTL_MS = 10000, EXTENDED_TTL_MS = 2 * TTL_MS };

static void note(struct trial *trial, redlock_cause cause, const char *detail) {
    /* A node that was not asked or not waited for has refused nothing. */
    const bool untried =
        cause == REDLOCK_NODE_PENDING || cause == REDLOCK_NODE_SLOW || cause == REDLOCK_NODE_ABSENT;
    if (trial->cause == REDLOCK_NODE_OK && !untried) {
        trial->cause = cause;
        (void)snprintf(trial->detail, sizeof trial->detail, "%s", detail);
    }
}

static void note_round(redlock_client *client, const redlock_lock *lock, struct trial *trials) {
    for (uint32_t node = 0; node < node_count(client); node++) {
        const char *detail = NULL;
        const redlock_cause cause = redlock_lock_cause(lock, node, &detail);
        note(&trials[node], cause, detail);
    }
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)lock, (void)data;
    if (event == REDLOCK_ACQUIRED || event == REDLOCK_FAILED) {
        uv_stop(uv_default_loop());
    }
}

static void on_extended(redlock_lock *lock, redlock_status result, void *data) {
    (void)lock, (void)result, (void)data;
    uv_stop(uv_default_loop());
}

static void on_finding(const redlock_finding *finding, redlock_status result, void *data) {
    (void)result;
    struct trial *released = data;
    if (finding == NULL) {
        uv_stop(uv_default_loop());
    } else if (released != NULL && finding->state == REDLOCK_KEY_HELD) {
        note(&released[finding->node], REDLOCK_NODE_DENIED, "it kept a key that was released");
    }
}

/* An inspection waits for every node, and so for whatever was sent before it. */
static void await_all_nodes(redlock_client *client, const char *name, struct trial *released) {
    await_call(client, redlock_inspect(client, name, 0, on_finding, released));
}

void try_a_lock(redlock_client *client, struct trial trials[REDLOCK_NODES_MAX]) {
    char name[64];
    redlock_lock *lock = NULL;
    (void)snprintf(name, sizeof name, "redlock:doctor:%d:%" PRIu64, uv_os_getpid(), uv_hrtime());
    await_all_nodes(client, name, NULL);

    await_call(client, redlock_acquire(client, name, REDLOCK_OPTIONS(.ttl_ms = TTL_MS), on_event,
                                       NULL, &lock));
    await_all_nodes(client, name, NULL);
    note_round(client, lock, trials);

    if (redlock_extend(lock, EXTENDED_TTL_MS, on_extended, NULL) == REDLOCK_OK) {
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
        await_all_nodes(client, name, NULL);
        note_round(client, lock, trials);
    }
    redlock_release(lock, NULL, NULL);
    await_all_nodes(client, name, trials);
}
