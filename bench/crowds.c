/* Many clients at once, on one loop. A bystander in another process renews a lock with a short TTL
 * meanwhile, and shows what they cost those who have no part in it. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "support/process.h"

enum { BYSTANDER_TTL_MS = 1000, TICK_MS = 10, SETTLE_MS = 1500, WRITES_MAX = 256 };

static struct bystander {
    atomic_bool holds;
    atomic_bool may_go;
    _Atomic uint32_t troubles;
} * bystander;

/* One acquire after another, each held for `hold_ms` unless that is 0. */
struct taker {
    uv_timer_t timer;
    redlock_client *client;
    redlock_lock *lock;
    char name[32];
    redlock_options options;
    uint64_t hold_ms;
    int64_t asked_ns;
    int64_t granted_ns; /* 0 while it waits */
};

static uv_loop_t loop;
static uv_timer_t ticker;
static redlock_client **clients;
static int64_t start_ns = INT64_MAX;
static int64_t end_ns = INT64_MAX;
static int64_t busy_ns;
static uint32_t grants;
static uint32_t measured_grants;
static uint32_t troubles;
static int64_t write_waits_ns[WRITES_MAX];
static size_t write_count;
static const struct taker *writer;

static void on_tick(uv_timer_t *timer) {
    (void)timer;
}

static void start_ticking(void) {
    uv_timer_init(&loop, &ticker);
    uv_timer_start(&ticker, on_tick, TICK_MS, TICK_MS);
}

static void run_for(int64_t duration_ns) {
    for (const int64_t until_ns = now_ns() + duration_ns; now_ns() < until_ns;) {
        uv_run(&loop, UV_RUN_ONCE);
    }
}

static void on_bystander_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)data;
    expect(event != REDLOCK_FAILED, lock);
    bystander->holds = true;
    bystander->troubles += event == REDLOCK_AT_RISK || event == REDLOCK_LOST;
}

static void stand_by(void) {
    redlock_client *client = open_client(&loop);
    redlock_lock *lock = NULL;
    start_ticking();
    acquire(client, "bench:bystander",
            REDLOCK_OPTIONS(.ttl_ms = BYSTANDER_TTL_MS, .wait_ms = 60000, .renew = true),
            on_bystander_event, NULL, &lock);
    while (!bystander->may_go) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    redlock_release(lock, NULL, NULL);
    uv_close((uv_handle_t *)&ticker, NULL);
    close_client(&loop, client);
}

static void begin(void) {
    bystander = shared_memory(sizeof *bystander);
    if (fork_child() == 0) {
        stand_by();
        _exit(EXIT_SUCCESS);
    }
    /* One more than was asked for, which is for the crowd's opponent. */
    clients = allocate(settings.clients + 1, sizeof(redlock_client *));
    clients[settings.clients] = open_client(&loop);
    start_ticking();
    for (uint32_t i = 0; i < settings.clients; i++) {
        clients[i] = open_beside(&loop);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    while (!bystander->holds) {
        uv_run(&loop, UV_RUN_ONCE);
    }
}

static void ask(struct taker *taker);

static void on_held_long_enough(uv_timer_t *timer) {
    struct taker *taker = timer->data;
    const int64_t from_ns = taker->granted_ns > start_ns ? taker->granted_ns : start_ns;
    const int64_t until_ns = now_ns() < end_ns ? now_ns() : end_ns;
    busy_ns += until_ns > from_ns ? until_ns - from_ns : 0;
    redlock_release(taker->lock, NULL, NULL);
    ask(taker);
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    struct taker *taker = data;
    expect(event != REDLOCK_FAILED, lock);
    troubles += event == REDLOCK_AT_RISK || event == REDLOCK_LOST;
    if (event != REDLOCK_ACQUIRED) {
        return;
    }
    taker->granted_ns = now_ns();
    grants++;
    measured_grants += taker->granted_ns >= start_ns && taker->granted_ns < end_ns;
    if (taker == writer && write_count < WRITES_MAX) {
        write_waits_ns[write_count++] = taker->granted_ns - taker->asked_ns;
    }
    if (taker->hold_ms != 0) {
        uv_timer_start(&taker->timer, on_held_long_enough, taker->hold_ms, 0);
    }
}

static void ask(struct taker *taker) {
    taker->asked_ns = now_ns();
    taker->granted_ns = 0;
    acquire(taker->client, taker->name, &taker->options, on_event, taker, &taker->lock);
}

struct crowd {
    uint32_t count;
    bool is_opponent;
    bool shares_a_name;
    uint64_t hold_ms;
    redlock_options options;
    struct taker *takers;
};

static void gather(struct crowd *crowd) {
    crowd->takers = allocate(crowd->count, sizeof *crowd->takers);
    for (uint32_t i = 0; i < crowd->count; i++) {
        struct taker *taker = &crowd->takers[i];
        taker->client = clients[crowd->is_opponent ? settings.clients : i % settings.clients];
        taker->options = crowd->options;
        taker->options.size = sizeof taker->options;
        taker->options.wait_ms = REDLOCK_FOREVER;
        taker->hold_ms = crowd->hold_ms;
        (void)snprintf(taker->name, sizeof taker->name, "bench:%d:%u", getpid(),
                       crowd->shares_a_name ? 0 : i);
        uv_timer_init(&loop, &taker->timer);
        taker->timer.data = taker;
        ask(taker);
    }
}

static void await_grants(uint32_t count) {
    while (grants < count) {
        uv_run(&loop, UV_RUN_ONCE);
    }
}

static void measure(void) {
    run_for(SETTLE_MS * NS_PER_MS);
    progress("measuring");
    start_ns = now_ns();
    end_ns = start_ns + settings.duration_ns;
    run_for(settings.duration_ns);
    progress("measured");
}

static void dismiss(const struct crowd *crowd) {
    for (struct taker *taker = crowd->takers; taker < crowd->takers + crowd->count; taker++) {
        const int64_t from_ns = taker->granted_ns > start_ns ? taker->granted_ns : start_ns;
        busy_ns += taker->granted_ns != 0 && from_ns < end_ns ? end_ns - from_ns : 0;
        redlock_release(taker->lock, NULL, NULL);
        uv_close((uv_handle_t *)&taker->timer, NULL);
    }
}

static void end(void) {
    report("at_risk_or_lost", troubles);
    report("bystander_at_risk_or_lost", bystander->troubles);
    bystander->may_go = true;
    uv_close((uv_handle_t *)&ticker, NULL);
    for (uint32_t i = 0; i < settings.clients; i++) {
        redlock_client_close(clients[i], NULL, NULL);
    }
    close_client(&loop, clients[settings.clients]);
    int status = 0;
    if (wait(&status) < 0 || status != 0) {
        give_up("the bystander failed");
    }
}

void run_clients(void) {
    struct crowd holders = {.count = settings.clients,
                            .options = {.renew = true, .fence = settings.fence}};
    begin();
    gather(&holders);
    await_grants(holders.count);
    measure();
    dismiss(&holders);
    end();
}

void run_idle(void) {
    struct crowd holders = {
        .count = settings.locks, .is_opponent = true, .options = {.ttl_ms = LASTING_TTL_MS}};
    struct crowd waiters = {.count = settings.locks};
    outlast_the_run();
    begin();
    gather(&holders);
    await_grants(holders.count);
    gather(&waiters);
    measure();
    dismiss(&waiters);
    dismiss(&holders);
    end();
}

void run_readers(void) {
    const uint64_t hold_ms = (uint64_t)(settings.hold_ns / NS_PER_MS);
    struct crowd readers = {.count = settings.locks,
                            .shares_a_name = true,
                            .hold_ms = hold_ms,
                            .options = {.shared = true}};
    struct crowd writers = {.count = 1, .is_opponent = true, .shares_a_name = true, .hold_ms = 1};
    begin();
    gather(&readers);
    await_grants(readers.count);
    gather(&writers);
    writer = writers.takers;
    measure();
    while (write_count == 0) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    report("grants", measured_grants);
    report("writer_wait_p50_ms",
           (double)percentile(write_waits_ns, write_count, 50) / (double)NS_PER_MS);
    report("writer_wait_max_ms",
           (double)percentile(write_waits_ns, write_count, 100) / (double)NS_PER_MS);
    dismiss(&writers);
    dismiss(&readers);
    end();
}

void run_pool(void) {
    const uint32_t slots = settings.slots != 0 ? settings.slots : 1;
    struct crowd takers = {.count = settings.locks,
                           .shares_a_name = true,
                           .hold_ms = (uint64_t)(settings.hold_ns / NS_PER_MS),
                           .options = {.slots = slots}};
    begin();
    gather(&takers);
    measure();
    dismiss(&takers);
    report("grants", measured_grants);
    report("busy_share", (double)busy_ns / (double)settings.duration_ns / slots);
    end();
}
