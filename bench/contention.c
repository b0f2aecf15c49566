/* Processes that take turns on one name, or on the slots of a semaphore. Each asks again as soon as
 * it has released. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "support/process.h"

enum { SAMPLES_MAX = 1 << 21 };

/* Shared by all the processes. */
static struct ledger {
    _Atomic uint32_t ready;
    _Atomic int64_t start_ns; /* 0 until all are ready */
    atomic_bool held[REDLOCK_SLOTS_MAX];
    _Atomic uint32_t owner;
    _Atomic uint64_t handoffs;
    _Atomic int64_t busy_ns;
    int64_t shares[PROCESSES_MAX];
    _Atomic size_t wait_count;
    int64_t waits_ns[SAMPLES_MAX];
} * ledger;

static struct {
    uint32_t id;
    char name[32];
    redlock_client *client;
    redlock_lock *lock;
    int64_t asked_ns;
    int64_t granted_ns;
    int timer; /* libuv's own are no finer than the hold itself */
    bool done;
} self;

static bool is_measuring(int64_t at_ns) {
    return ledger->start_ns != 0 && at_ns >= ledger->start_ns &&
           at_ns < ledger->start_ns + settings.duration_ns;
}

static uint32_t slot_of(const redlock_lock *lock) {
    return settings.slots != 0 ? redlock_slot(lock) : 0;
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)data;
    const int64_t at_ns = now_ns();
    expect(event == REDLOCK_ACQUIRED, lock);
    if (atomic_exchange(&ledger->held[slot_of(lock)], true)) {
        give_up("two processes hold the lock");
    }
    if (is_measuring(at_ns) && ledger->wait_count < SAMPLES_MAX - PROCESSES_MAX) {
        ledger->handoffs += ledger->owner != self.id;
        ledger->shares[self.id]++;
        ledger->waits_ns[ledger->wait_count++] = at_ns - self.asked_ns;
    }
    ledger->owner = self.id;
    self.granted_ns = at_ns;
    const struct timespec hold = {settings.hold_ns / NS_PER_S, settings.hold_ns % NS_PER_S};
    timerfd_settime(self.timer, 0, &(struct itimerspec){.it_value = hold}, NULL);
}

static void ask(void) {
    self.asked_ns = now_ns();
    self.done = ledger->start_ns != 0 && self.asked_ns >= ledger->start_ns + settings.duration_ns;
    if (!self.done) {
        acquire(self.client, self.name,
                REDLOCK_OPTIONS(.wait_ms = 60000, .fence = settings.fence, .slots = settings.slots),
                on_event, NULL, &self.lock);
    }
}

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    (void)data;
    expect(status == REDLOCK_OK, lock);
    ask();
}

static void on_held_long_enough(uv_poll_t *poll, int status, int events) {
    (void)poll, (void)status, (void)events;
    uint64_t expirations = 0;
    if (read(self.timer, &expirations, sizeof expirations) > 0) {
        ledger->busy_ns += is_measuring(self.granted_ns) ? now_ns() - self.granted_ns : 0;
        ledger->held[slot_of(self.lock)] = false;
        redlock_release(self.lock, on_released, NULL);
    }
}

static void contend(uint32_t id) {
    uv_loop_t loop;
    uv_poll_t poll;
    self.id = id;
    self.client = open_client(&loop);
    self.timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    uv_poll_init(&loop, &poll, self.timer);
    uv_poll_start(&poll, UV_READABLE, on_held_long_enough);
    if (++ledger->ready == settings.processes) {
        ledger->start_ns = now_ns() + 100 * NS_PER_MS;
    }
    for (ask(); !self.done;) {
        uv_run(&loop, UV_RUN_ONCE);
    }
    uv_close((uv_handle_t *)&poll, NULL);
    close_client(&loop, self.client);
}

static void mark_the_time_that_counts(void) {
    siginfo_t ended = {0};
    while (!is_measuring(now_ns()) && ended.si_pid == 0) {
        sleep_ms(1);
        waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
    progress("measuring");
    sleep_ms(ended.si_pid == 0 ? (uint32_t)(settings.duration_ns / NS_PER_MS) : 0);
    progress("measured");
}

void run_contention(void) {
    ledger = shared_memory(sizeof *ledger);
    (void)snprintf(self.name, sizeof self.name, "bench:%d:shared", getpid());
    for (uint32_t id = 0; id < settings.processes; id++) {
        if (fork_child() == 0) {
            contend(id);
            _exit(EXIT_SUCCESS);
        }
    }
    mark_the_time_that_counts();
    for (int status = 0; wait(&status) > 0;) {
        if (status != 0) {
            give_up("a contending process failed");
        }
    }
    if (ledger->wait_count == 0) {
        give_up("nobody got the lock");
    }
    report("handoffs_per_s",
           (double)ledger->handoffs * (double)NS_PER_S / (double)settings.duration_ns);
    report("busy_share", (double)ledger->busy_ns / (double)settings.duration_ns /
                             (settings.slots != 0 ? settings.slots : 1));
    report("wait_p50_ms",
           (double)percentile(ledger->waits_ns, ledger->wait_count, 50) / (double)NS_PER_MS);
    report("wait_p99_ms",
           (double)percentile(ledger->waits_ns, ledger->wait_count, 99) / (double)NS_PER_MS);
    const int64_t smallest = percentile(ledger->shares, settings.processes, 0);
    report("smallest_share",
           (double)smallest / (double)percentile(ledger->shares, settings.processes, 100));
}
