#include "bench.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/duration.h"

static const char help[] =
    "Usage: redlock-bench [OPTION]... [WORKLOAD]...\n"
    "\n"
    "Measures redlock on your nodes, under names that start with \"bench:\". Any error fails the "
    "run.\n"
    "\n"
    "Workloads (default: the first three):\n"
    "  latency      the time to acquire, with one cycle in flight\n"
    "  throughput   cycles per second; a cycle is an acquire and a confirmed release\n"
    "  threads      the same through the blocking API, with a thread for each cycle in flight\n"
    "  contention   processes that take turns on one name, holding it for a moment\n"
    "  holding      one client that holds and renews many locks\n"
    "  waiters      the time until waiters for many names hold them, when all are released\n"
    "  observing    the time to list many locks, and to see changes while a tenth are watched\n"
    "and these, which each measure a crowd of clients beside one that renews a lock of 1 s:\n"
    "  clients      each holds and renews one lock\n"
    "  idle         they wait for many names that stay held\n"
    "  readers      their many readers take one name again and again, and so does a writer\n"
    "  pool         their many takers do that with the slots of a semaphore\n"
    "\n"
    "  --nodes LIST          the nodes ($REDLOCK_NODES, with $REDLOCK_USER, $REDLOCK_PASSWORD)\n"
    "  --prefix TEXT         put before every name\n"
    "  --tls-ca FILE         trust this CA\n"
    "  --restart-guard D     as for redlock run ($REDLOCK_RESTART_GUARD)\n"
    "  --duration D          of each workload (3s)\n"
    "  --in-flight N         for throughput, threads, and while holding acquires (256)\n"
    "  --processes N         for contention (8)\n"
    "  --clients N           in a crowd (20)\n"
    "  --hold D              for contention, readers and pool (1ms)\n"
    "  --slots K             take a slot of a semaphore\n"
    "  --group N             for latency and throughput: take so many names together\n"
    "  --shared              for those two: take shared locks\n"
    "  --locks N             for holding, waiters, observing and a crowd (100000)\n"
    "  --ttl D               for holding (10s)\n"
    "  --burst               holding acquires all its locks at once\n"
    "  --fence               take fencing tokens\n"
    "  --json                print one JSON object; progress goes to stderr\n";

static const struct workload {
    const char *name;
    void (*run)(void);
} workloads[] = {
    {"latency", run_latency},
    {"throughput", run_throughput},
    {"contention", run_contention},
    {"holding", run_holding},
    {"observing", run_observing},
    {"threads", run_threads},
    {"waiters", run_waiters},
    {"clients", run_clients},
    {"idle", run_idle},
    {"readers", run_readers},
    {"pool", run_pool},
};

enum { WORKLOADS = sizeof workloads / sizeof workloads[0], DEFAULT_WORKLOADS = 7 };

struct settings settings = {.client = REDLOCK_CLIENT_OPTIONS_INIT};

void expect(bool as_hoped, const redlock_lock *lock) {
    if (!as_hoped) {
        give_up("%s", redlock_describe(lock));
    }
}

void acquire(redlock_client *client, const char *name, const redlock_options *options,
             redlock_event_cb on_event, void *data, redlock_lock **lock) {
    if (redlock_acquire(client, name, options, on_event, data, lock) != REDLOCK_OK) {
        give_up("%s", redlock_client_error(client));
    }
}

static void on_first_lock(redlock_lock *lock, redlock_event event, void *outcome) {
    const redlock_status status = redlock_lock_status(lock);
    expect(event == REDLOCK_ACQUIRED || status == REDLOCK_RESTARTED, lock);
    *(redlock_status *)outcome = status;
    redlock_release(lock, NULL, NULL);
}

redlock_client *open_client(uv_loop_t *loop) {
    if (uv_loop_init(loop) != 0) {
        give_up("cannot make a loop");
    }
    redlock_client *client = open_beside(loop);
    char name[32];
    (void)snprintf(name, sizeof name, "bench:%d", getpid());
    for (uint64_t wait_ms = 0;; wait_ms = 12000) {
        redlock_status outcome = REDLOCK_BUSY;
        acquire(client, name, REDLOCK_OPTIONS(.wait_ms = wait_ms), on_first_lock, &outcome, NULL);
        while (outcome == REDLOCK_BUSY) {
            uv_run(loop, UV_RUN_ONCE);
        }
        if (outcome == REDLOCK_OK) {
            return client;
        }
        progress("the nodes are new: waiting up to 10 s for the restart guard");
    }
}

void outlast_the_run(void) {
    settings.client.restart_guard_ms = settings.client.restart_guard_off ? 0 : 10000;
}

redlock_client *open_beside(uv_loop_t *loop) {
    redlock_client *client = NULL;
    redlock_error error;
    if (redlock_client_open(loop, &settings.client, &client, &error) != REDLOCK_OK) {
        give_up("%s", error.message);
    }
    return client;
}

static bool any_node_is_behind(redlock_client *client) {
    redlock_node_stats node = {.size = sizeof node};
    for (uint32_t i = 0; redlock_client_node_stats(client, i, &node) == REDLOCK_OK; i++) {
        if (node.state == REDLOCK_NODE_SLOW) {
            return true;
        }
    }
    return false;
}

void close_client(uv_loop_t *loop, redlock_client *client) {
    const int64_t end_ns = now_ns() + 3 * NS_PER_S;
    while (any_node_is_behind(client) && now_ns() < end_ns) {
        uv_run(loop, UV_RUN_ONCE);
    }
    redlock_client_close(client, NULL, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
}

static _Noreturn void refuse(const char *what, const char *text) {
    progress("redlock-bench: %s: \"%s\"; see --help", what, text);
    exit(EX_USAGE);
}

static uint32_t count_of(const char *text, long most) {
    char *end = NULL;
    const long count = strtol(text, &end, 10);
    if (!is_word(end, "") || count < 1 || count > most) {
        progress("redlock-bench: \"%s\" is not a count from 1 to %ld", text, most);
        exit(EX_USAGE);
    }
    return (uint32_t)count;
}

static int64_t duration_of(const char *text) {
    uint64_t ms = 0;
    if (!duration_parse(text, &ms) || ms == 0 || ms > 86400000) {
        refuse("a duration needs a unit, as in 500ms or 10s, and is at most a day", text);
    }
    return (int64_t)ms * NS_PER_MS;
}

/* Returns whether the output is to be JSON. */
static bool read_options(int argc, char **argv) {
    static const struct option options[] = {
        {"nodes", required_argument, NULL, 'n'},
        {"prefix", required_argument, NULL, 'x'},
        {"tls-ca", required_argument, NULL, 'c'},
        {"restart-guard", required_argument, NULL, 'g'},
        {"duration", required_argument, NULL, 'd'},
        {"in-flight", required_argument, NULL, 'i'},
        {"processes", required_argument, NULL, 'p'},
        {"clients", required_argument, NULL, 'C'},
        {"locks", required_argument, NULL, 'l'},
        {"hold", required_argument, NULL, 'H'},
        {"ttl", required_argument, NULL, 't'},
        {"slots", required_argument, NULL, 'S'},
        {"group", required_argument, NULL, 'G'},
        {"shared", no_argument, NULL, 's'},
        {"burst", no_argument, NULL, 'b'},
        {"fence", no_argument, NULL, 'f'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *given[128] = {
        ['n'] = getenv("REDLOCK_NODES"), ['g'] = getenv("REDLOCK_RESTART_GUARD")};
    for (int letter = 0; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (letter == 'h' || letter == '?') {
            (void)fputs(help, letter == 'h' ? stdout : stderr);
            exit(letter == 'h' ? EX_OK : EX_USAGE);
        }
        given[letter] = optarg != NULL ? optarg : "";
    }
    if (given['n'] == NULL) {
        progress("redlock-bench: no nodes: give --nodes or set REDLOCK_NODES");
        exit(EX_USAGE);
    }
    settings.client.nodes = given['n'];
    settings.client.prefix = given['x'];
    settings.client.tls_ca_file = given['c'];
    settings.client.user = getenv("REDLOCK_USER");
    settings.client.password = getenv("REDLOCK_PASSWORD");
    if (!guard_parse(given['g'], &settings.client)) {
        refuse("the restart guard is off or a duration", given['g']);
    }
    settings.duration_ns = duration_of(given['d'] != NULL ? given['d'] : "3s");
    settings.hold_ns = duration_of(given['H'] != NULL ? given['H'] : "1ms");
    settings.ttl_ms = (uint64_t)(duration_of(given['t'] != NULL ? given['t'] : "10s") / NS_PER_MS);
    settings.slots = given['S'] != NULL ? count_of(given['S'], REDLOCK_SLOTS_MAX) : 0;
    settings.names = given['G'] != NULL ? count_of(given['G'], REDLOCK_GROUP_MAX) : 1;
    settings.shared = given['s'] != NULL;
    settings.in_flight = given['i'] != NULL ? count_of(given['i'], 100000) : 256;
    settings.processes = given['p'] != NULL ? count_of(given['p'], PROCESSES_MAX) : 8;
    settings.clients = given['C'] != NULL ? count_of(given['C'], CLIENTS_MAX) : 20;
    settings.locks = given['l'] != NULL ? count_of(given['l'], 1000000) : 100000;
    settings.client.max_locks = 2 * settings.locks + 1000000;
    settings.burst = given['b'] != NULL;
    settings.fence = given['f'] != NULL;
    return given['j'] != NULL;
}

int main(int argc, char **argv) {
    report_begin(read_options(argc, argv));
    uint32_t chosen = optind == argc ? DEFAULT_WORKLOADS : 0;
    for (; optind < argc; optind++) {
        uint32_t i = 0;
        while (i < WORKLOADS && !is_word(argv[optind], workloads[i].name)) {
            i++;
        }
        if (i == WORKLOADS) {
            refuse("no such workload", argv[optind]);
        }
        chosen |= 1U << i;
    }
    for (uint32_t i = 0; i < WORKLOADS; i++) {
        if ((chosen & 1U << i) != 0) {
            progress("%s", workloads[i].name);
            report_workload(workloads[i].name);
            workloads[i].run();
        }
    }
    report_end();
    return EX_OK;
}
