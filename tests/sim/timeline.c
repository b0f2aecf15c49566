#include "timeline.h"

#include <stdlib.h>

struct world world;
struct actor actors[ACTORS_MAX];
size_t actor_count;

void world_failed(const char *problem) {
    fail_msg("%s", problem);
    abort();
}

int64_t now_ms(void) {
    return world.now_ns / NS_PER_MS;
}

void until_ms(int64_t ms) {
    world_run_until(&world, ms * NS_PER_MS);
}

void pass_ms(int64_t ms) {
    world_run_until(&world, world.now_ns + ms * NS_PER_MS);
}

void begin(uint32_t node_count, uint32_t host_count) {
    world_init(&world, 1, node_count);
    world.tracing = getenv("TRACE") != NULL;
    for (uint32_t i = 0; i < host_count; i++) {
        inside_begin_noting(host_open(&world.hosts[i], REDLOCK_CLIENT_OPTIONS(.drift_ppm = 10000)));
    }
    pass_ms(host_count > 0 ? 2 : 1);
}

void join(uint32_t host, const char *nodes) {
    host_open(&world.hosts[host], REDLOCK_CLIENT_OPTIONS(.nodes = nodes));
}

static void on_init(const redlock_finding *finding, redlock_status status, void *result) {
    *(redlock_status *)result = finding == NULL ? status : REDLOCK_PENDING;
}

redlock_status init_nodes(const char *nodes, uint32_t flags) {
    redlock_status result = REDLOCK_PENDING;
    join(C, nodes);
    assert_status(redlock_init_nodes(world.hosts[C].client, flags, on_init, &result), REDLOCK_OK);
    while (result == REDLOCK_PENDING) {
        pass_ms(1);
    }
    host_crash(&world.hosts[C]);
    return result;
}

void release(struct actor *actor) {
    redlock_release(actor->lock, NULL, NULL);
    actor->lock = NULL;
}

int teardown(void **state) {
    (void)state;
    for (; actor_count > 0; actor_count--) {
        if (actors[actor_count - 1].lock != NULL) {
            release(&actors[actor_count - 1]);
        }
    }
    world_destroy(&world);
    return 0;
}

void actor_on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)lock;
    struct actor *actor = data;
    note_event(actor->events, sizeof actor->events, event);
    actor->acquired_ms = event == REDLOCK_ACQUIRED ? now_ms() : actor->acquired_ms;
}

struct actor *actor_create(void) {
    actors[actor_count] = (struct actor){0};
    return &actors[actor_count++];
}

struct actor *start_all(uint32_t host, const char *names, const redlock_options *options) {
    char text[64];
    const char *words[sizeof text];
    size_t count = 0;
    span_copy(text, sizeof text, span_of(names));
    for (char *rest = text; rest != NULL;) {
        words[count++] = strsep(&rest, " ");
    }
    struct actor *actor = actor_create();
    assert_status(redlock_acquire_all(world.hosts[host].client, words, count, options,
                                      actor_on_event, actor, &actor->lock),
                  REDLOCK_OK);
    pass_ms(3);
    return actor;
}

struct actor *launch(uint32_t host, const char *name, const redlock_options *options) {
    struct actor *actor = actor_create();
    assert_status(redlock_acquire(world.hosts[host].client, name, options, actor_on_event, actor,
                                  &actor->lock),
                  REDLOCK_OK);
    return actor;
}

struct actor *start(uint32_t host, const char *name, const redlock_options *options) {
    struct actor *actor = launch(host, name, options);
    pass_ms(3);
    return actor;
}

void cut(uint32_t host, uint32_t node, int64_t end_ms) {
    world.hosts[host].cut_until_ns[node] = end_ms * NS_PER_MS;
}

void pause_until_ms(uint32_t host, int64_t end_ms) {
    world.hosts[host].paused_until_ns = end_ms * NS_PER_MS;
}

static void require_one_holder(struct world *stepped) {
    (void)stepped;
    uint32_t holders = 0;
    for (const struct actor *actor = actors; actor < actors + actor_count; actor++) {
        holders += actor->lock != NULL && redlock_remaining_ms(actor->lock) > 0;
    }
    assert_in_range(holders, 0, 1);
}

void pass_ms_with_one_holder(int64_t ms) {
    world.after_step = require_one_holder;
    pass_ms(ms);
    world.after_step = NULL;
}

void until_key_is_on(uint32_t node) {
    while (node_look(&world, node, "k").value[0] == '\0') {
        pass_ms(1);
    }
}

void restart(uint32_t node) {
    node_kill(&world, node);
    node_start(&world, node);
}

void restart_all(void) {
    for (uint32_t node = 0; node < world.node_count; node++) {
        restart(node);
    }
}

void block(uint32_t node, const char *ttl_ms) {
    NODE_RUN(&world, node, "SET", "k", "another library's", "NX", "PX", ttl_ms);
}

redlock_status outcome_of(const struct actor *actor) {
    while (actor->events[0] == '\0') {
        pass_ms(1);
    }
    return redlock_lock_status(actor->lock);
}

int64_t delay_of(const struct actor *actor) {
    const int64_t from_ms = now_ms();
    assert_string_equal(actor->events, "");
    while (actor->events[0] == '\0' && now_ms() < from_ms + 60000) {
        pass_ms(1);
    }
    assert_int_equal(actor->events[0], 'A');
    return actor->acquired_ms - from_ms;
}

void set_mark(uint32_t node, const char *name, uint64_t mark) {
    char bucket[16];
    char number[24];
    (void)snprintf(bucket, sizeof bucket, "%u", key_bucket(span_of(name)));
    (void)snprintf(number, sizeof number, "%llu", (unsigned long long)mark);
    NODE_RUN(&world, node, "HSET", LEDGER_NAME, bucket, number);
}
