/* One client holds many locks, and another lists them. That one then watches a tenth of them, while
 * it renews a short lock of its own and the first client releases some. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

enum { CHANGES_MAX = 4096, CHANGE_INTERVAL_MS = 20, SHORT_TTL_MS = 500 };

static uv_loop_t loop;
static uint32_t held;
static uint32_t summaries;
static bool is_listed;

struct name {
    char text[32];
    redlock_lock *lock;
    redlock_watcher *watcher;
    int64_t released_ns;
};

static int64_t delays_ns[CHANGES_MAX];
static size_t delay_count;

/* A lock that is so much as at risk fails the run. */
static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)data;
    expect(event == REDLOCK_ACQUIRED, lock);
    held++;
}

static void on_summary(const redlock_summary *summary, redlock_status status, void *data) {
    const struct name *name = data;
    if (status != REDLOCK_OK) {
        give_up("a list or a watch has ended: %s", redlock_status_name(status));
    }
    is_listed = summary == NULL;
    summaries += summary != NULL;
    if (summary != NULL && name != NULL && summary->verdict == REDLOCK_VERDICT_FREE) {
        delays_ns[delay_count++] = now_ns() - name->released_ns;
    }
}

static void check(redlock_client *client, redlock_status started) {
    if (started != REDLOCK_OK) {
        give_up("%s", redlock_client_error(client));
    }
}

static void measure_list(redlock_client *observer) {
    char pattern[32];
    (void)snprintf(pattern, sizeof pattern, "bench:%d:*", getpid());
    const int64_t start_kb = resident_kb();
    const int64_t start_ns = now_ns();
    check(observer, redlock_list(observer, pattern, on_summary, NULL));
    while (!is_listed) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    if (summaries != settings.locks) {
        give_up("the list has %u names", summaries);
    }
    report("list_ms", (double)(now_ns() - start_ns) / (double)NS_PER_MS);
    report("list_bytes_per_name", (double)(resident_kb() - start_kb) * 1024 / settings.locks);
}

static void measure_watches(redlock_client *observer, struct name *names, uint32_t count) {
    redlock_lock *short_lock = NULL;
    acquire(observer, "bench:short", REDLOCK_OPTIONS(.ttl_ms = SHORT_TTL_MS, .renew = true),
            on_event, NULL, &short_lock);
    summaries = 0;
    for (struct name *name = names; name < names + count; name++) {
        check(observer,
              redlock_watch_holder(observer, name->text, 0, on_summary, name, &name->watcher));
    }
    while (summaries < count) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    const int64_t start_ns = now_ns();
    const int64_t start_cpu_ns = cpu_ns();
    const int64_t wanted = settings.duration_ns / (CHANGE_INTERVAL_MS * NS_PER_MS);
    const uint32_t most = count < CHANGES_MAX ? count : CHANGES_MAX;
    const uint32_t changes = wanted < most ? (uint32_t)wanted : most;
    for (uint32_t made = 0; delay_count < changes; uv_run(&loop, UV_RUN_ONCE)) {
        if (made < changes &&
            now_ns() >= start_ns + (int64_t)made * CHANGE_INTERVAL_MS * NS_PER_MS) {
            struct name *name = &names[(uint64_t)made++ * count / changes];
            name->released_ns = now_ns();
            redlock_release(name->lock, NULL, NULL);
            name->lock = NULL;
        }
    }
    report("watches", count);
    report("watch_client_cpu_share",
           (double)(cpu_ns() - start_cpu_ns) / (double)(now_ns() - start_ns));
    report("watch_delay_p50_ms",
           (double)percentile(delays_ns, delay_count, 50) / (double)NS_PER_MS);
    report("watch_delay_max_ms",
           (double)percentile(delays_ns, delay_count, 100) / (double)NS_PER_MS);
    for (struct name *name = names; name < names + count; name++) {
        redlock_unwatch(name->watcher);
    }
    redlock_release(short_lock, NULL, NULL);
}

void run_observing(void) {
    outlast_the_run();
    redlock_client *holder = open_client(&loop);
    redlock_client *observer = open_beside(&loop);
    struct name *names = allocate(settings.locks, sizeof *names);
    for (struct name *name = names; name < names + settings.locks; name++) {
        (void)snprintf(name->text, sizeof name->text, "bench:%d:%td", getpid(), name - names);
        acquire(holder, name->text,
                REDLOCK_OPTIONS(.ttl_ms = LASTING_TTL_MS, .owner = "bench@localhost:1"), on_event,
                NULL, &name->lock);
    }
    while (held < settings.locks) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    report("locks", settings.locks);
    measure_list(observer);
    measure_watches(observer, names, (settings.locks + 9) / 10);
    for (struct name *name = names; name < names + settings.locks; name++) {
        if (name->lock != NULL) {
            redlock_release(name->lock, NULL, NULL);
        }
    }
    redlock_client_close(observer, NULL, NULL);
    close_client(&loop, holder);
    free(names);
}
