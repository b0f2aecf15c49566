/* Whole clients and the real scripts on the virtual clock, where time bounds can be exact.
 * With TRACE in the environment, each step is printed. */
#pragma once

#include <stdio.h>

#include "inside.h"
#include "support/testing.h"
#include "world.h"

#define TIMELINE(name) cmocka_unit_test_teardown(name, teardown)
#define START(host, ...) start(host, "k", REDLOCK_OPTIONS(__VA_ARGS__))
#define TEXT_OF(name) ((struct script)name##_SCRIPT).text.bytes
#define WAITING .wait_ms = REDLOCK_FOREVER

enum { A, B, C };
enum { ACTORS_MAX = 30000 };

struct actor {
    redlock_lock *lock;
    char events[16];
    int64_t acquired_ms;
};

extern struct world world;
extern struct actor actors[ACTORS_MAX];
extern size_t actor_count;

/* The clients allow for a drift of 1%, which keeps the tests' sums simple. */
void begin(uint32_t node_count, uint32_t host_count);
/* Opens a client with the default settings, on those nodes or with NULL on all. */
void join(uint32_t host, const char *nodes);
int teardown(void **state);

/* By a client that then goes, on host C. */
redlock_status init_nodes(const char *nodes, uint32_t flags);

int64_t now_ms(void);
void until_ms(int64_t ms);
void pass_ms(int64_t ms);
/* Lets time pass until the node has the key "k". */
void until_key_is_on(uint32_t node);

/* Both acquire. The second then lets a few round trips pass. */
struct actor *launch(uint32_t host, const char *name, const redlock_options *options);
struct actor *start(uint32_t host, const char *name, const redlock_options *options);
/* For names with spaces between them. */
struct actor *start_all(uint32_t host, const char *names, const redlock_options *options);

/* For a test that makes the call itself. */
struct actor *actor_create(void);
void actor_on_event(redlock_lock *lock, redlock_event event, void *data);
void release(struct actor *actor);

/* Waits for the actor's first event. */
redlock_status outcome_of(const struct actor *actor);

/* How long after now the actor gets the lock. */
int64_t delay_of(const struct actor *actor);

void cut(uint32_t host, uint32_t node, int64_t end_ms);
void pause_until_ms(uint32_t host, int64_t end_ms);
void restart(uint32_t node);
void restart_all(void);

/* Lets time pass, and fails if two of the actors hold at any step. */
void pass_ms_with_one_holder(int64_t ms);

/* Another library takes the key on this node. */
void block(uint32_t node, const char *ttl_ms);

/* Writes the fence mark of a name's bucket on this node. */
void set_mark(uint32_t node, const char *name, uint64_t mark);
