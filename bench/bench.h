/* redlock-bench: the library through its public API, with default options. */
#pragma once

#include <uv.h>

#include <redlock/redlock.h>

#include "measure.h"

enum { PROCESSES_MAX = 512, CLIENTS_MAX = 2000 };

/* For locks that outlast a run unrenewed. */
enum { LASTING_TTL_MS = 600000 };

struct settings {
    redlock_client_options client;
    int64_t duration_ns;
    uint32_t in_flight;
    uint32_t processes;
    uint32_t clients;
    uint32_t locks;
    uint32_t slots; /* or 0 */
    uint32_t names; /* of a group, or 1 */
    int64_t hold_ns;
    uint64_t ttl_ms;
    bool shared;
    bool fence;
    bool burst;
};

extern struct settings settings;

/* Returns once the nodes grant locks, which new ones do only after the restart guard. */
redlock_client *open_client(uv_loop_t *loop);

/* Comes before the clients of such locks are opened, which would else wait out a guard as long. */
void outlast_the_run(void);

/* Another client, on a loop that has one. */
redlock_client *open_beside(uv_loop_t *loop);

/* Gives nodes that are behind a moment to catch up, so that no key is left on them. */
void close_client(uv_loop_t *loop, redlock_client *client);

/* Any error ends the run: a figure that leaves failures out is worth nothing. */
void acquire(redlock_client *client, const char *name, const redlock_options *options,
             redlock_event_cb on_event, void *data, redlock_lock **lock);
void expect(bool as_hoped, const redlock_lock *lock);

void run_latency(void);
void run_throughput(void);
void run_threads(void);
void run_waiters(void);
void run_contention(void);
void run_holding(void);
void run_observing(void);
void run_clients(void);
void run_idle(void);
void run_readers(void);
void run_pool(void);
