/* Real client processes under random faults, on five real nodes or in another setup. Each
 * client records when it had been promised the lock; afterwards no two promises of a name may
 * overlap, unless both are a reader's, and fences must rise.
 *
 * With --setup, faults come in the episodes of support/upheaval.h, and new clients keep starting.
 *
 * With --evict, the only fault is that the nodes are full caches. No holder may be lost then,
 * unless the policy lets them evict the ledger too. */
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <uv.h>

#include <redlock/blocking.h>

#include "support/server.h"
#include "support/upheaval.h"

enum { NAMES = 3, SLOTS = 2, PARTITIONS = 8, NODES = 5, CLIENTS = 4, GRANTS_MAX = 1 << 22 };

/* The last are the slots of the first one's semaphore. */
static const char *const names[NAMES] = {"k", "k#0", "k#1"};

enum kind { PLAIN, ADOPTED, READER, SLOT, GROUP, PARTITION, KINDS };

struct grant {
    int64_t from_us;
    _Atomic int64_t until_us; /* 0 while the record is being written */
    uint64_t fence;
    uint32_t client;
    uint32_t names; /* a bit for each, and above those one for each partition */
    enum kind kind;
};

static struct history {
    _Atomic size_t count;
    _Atomic uint64_t alarms;
    _Atomic uint64_t audits;
    _Atomic uint64_t breaks;
    _Atomic uint64_t losses;
    _Atomic uint64_t newcomers;
    _Atomic uint64_t grants_of[CLIENTS + SITES][KINDS]; /* the last are the newcomers' */
    struct grant grants[GRANTS_MAX];
} * history;

/* A client or a node. */
struct victim {
    int64_t back_us; /* when its fault ends, or 0 */
    pid_t *pid;      /* which is 0 while it is dead */
};

static uint32_t ttl_ms;
static const char *eviction_policy; /* or NULL */
static const char *setup;           /* or NULL; its servers take the place of these */
static struct server nodes[NODES];
static char node_list[NODES * 32];
static char node_list_by_name[NODES * 32]; /* the same nodes, spelled another way */
static pid_t clients[CLIENTS];
static struct victim victims[CLIENTS + NODES];
static unsigned int random_state;

static uint32_t draw(uint32_t limit) {
    return (uint32_t)rand_r(&random_state) % limit;
}

/* The clock is read first, so a record never claims more than was promised. 0 if it is not held. */
static int64_t valid_until_us(const redlock_blocking_lock *lock) {
    const int64_t now_us = clock_us();
    const int64_t left_us = (int64_t)redlock_blocking_remaining_ms(lock) * 1000;
    return left_us > 0 ? now_us + left_us : 0;
}

/* Returns the record of the hold, or NULL if there is none. */
static struct grant *begin_hold(uint32_t id, const redlock_blocking_lock *lock, enum kind kind,
                                uint32_t held) {
    const int64_t now_us = clock_us();
    const int64_t until_us = valid_until_us(lock);
    const size_t index = until_us != 0 ? history->count++ : GRANTS_MAX;
    if (index >= GRANTS_MAX) {
        return NULL;
    }
    struct grant *grant = &history->grants[index];
    grant->from_us = now_us;
    grant->fence = redlock_blocking_fence(lock);
    grant->client = id;
    grant->kind = kind;
    grant->names = held;
    grant->until_us = until_us;
    history->grants_of[id][kind]++;
    return grant;
}

/* Returns whether it is still held. */
static bool prolong_hold(struct grant *grant, const redlock_blocking_lock *lock) {
    const int64_t until_us = valid_until_us(lock);
    grant->until_us = until_us != 0 ? until_us : grant->until_us;
    return until_us != 0;
}

/* The release that follows ends the promise. */
static void end_hold(struct grant *grant) {
    const int64_t now_us = clock_us();
    grant->until_us = grant->until_us < now_us ? grant->until_us : now_us;
}

static struct grant *hold_for_a_while(uint32_t id, redlock_blocking_lock *lock, enum kind kind,
                                      uint32_t held) {
    struct grant *grant =
        begin_hold(id, lock, kind, kind == SLOT ? 2U << redlock_blocking_slot(lock) : held);
    if (grant == NULL) {
        return NULL;
    }
    const int64_t end_us =
        clock_us() + INT64_C(1000) * draw(draw(ttl_ms / 25) == 0 ? 3 * ttl_ms : 10);
    do {
        sleep_ms(1);
    } while (prolong_hold(grant, lock) && clock_us() < end_us);
    end_hold(grant);
    return grant;
}

/* A receipt is a holder too, so the hold goes on until its lease ends or it is adopted. */
static void hand_on(uint32_t id, redlock_blocking *client, redlock_blocking_lock *lock,
                    struct grant *grant) {
    const int64_t lease_us = ttl_ms * INT64_C(1000) * 7 / 8;
    char receipt[REDLOCK_RECEIPT_SIZE];
    int64_t asked_us = clock_us();
    const int64_t left_us = (int64_t)redlock_blocking_remaining_ms(lock) * 1000;
    grant->until_us = left_us > 0 ? asked_us + left_us : grant->until_us;
    if (redlock_blocking_detach(lock, receipt, sizeof receipt, NULL) != REDLOCK_OK) {
        return;
    }
    grant->until_us = asked_us + lease_us;
    for (uint32_t steps = draw(4); steps > 0; steps--) {
        const bool may_lapse = eviction_policy == NULL && draw(ttl_ms / 25) == 0;
        sleep_ms(draw(may_lapse ? 2 * ttl_ms : 5));
        asked_us = clock_us();
        if (redlock_blocking_extend_receipt(client, receipt, sizeof receipt, 0, NULL) ==
            REDLOCK_OK) {
            grant->until_us = asked_us + lease_us;
        }
    }
    for (uint32_t tries = 0; tries < 2; tries++) {
        asked_us = clock_us();
        if (redlock_blocking_adopt(client, receipt,
                                   REDLOCK_OPTIONS(.renew = eviction_policy != NULL), &lock,
                                   NULL) == REDLOCK_OK) {
            grant->until_us = asked_us;
            hold_for_a_while(id, lock, ADOPTED, grant->names);
            redlock_blocking_release(lock, NULL);
            return;
        }
    }
}

/* No assumption is broken here, so every alarm is false. */
static void on_log(redlock_log_level level, const char *line, void *data) {
    (void)data;
    if (level == REDLOCK_LOG_UNSAFE) {
        history->alarms++;
        (void)fprintf(stderr, "FAILED: a false alarm: %s\n", line);
    }
}

static void on_ending(const redlock_ending *ending, void *data) {
    (void)data;
    history->losses += ending->outcome == REDLOCK_OUTCOME_LOST || ending->status == REDLOCK_EXPIRED;
}

static void on_broken(const redlock_summary *summary, redlock_status status, void *client) {
    (void)status;
    if (summary != NULL) {
        history->breaks += summary->verdict != REDLOCK_VERDICT_FREE;
    } else {
        redlock_client_close(client, NULL, NULL);
    }
}

static void on_advice(const redlock_advice *advice, redlock_status status, void *client) {
    if (advice != NULL) {
        on_log(advice->level, advice->line, NULL);
    } else {
        history->audits += status == REDLOCK_OK;
        if (eviction_policy != NULL || draw(8) != 0 ||
            redlock_break(client, names[draw(NAMES)], NULL, on_broken, client) != REDLOCK_OK) {
            redlock_client_close(client, NULL, NULL);
        }
    }
}

/* As redlock doctor does, again and again, and now and then as redlock break does. */
static void run_auditor(void) {
    for (;; sleep_ms(100)) {
        redlock_client *client = NULL;
        if (redlock_client_open(uv_default_loop(),
                                REDLOCK_CLIENT_OPTIONS(.nodes = node_list, .timeout_ms = 300,
                                                       .restart_guard_ms = ttl_ms),
                                &client, NULL) != REDLOCK_OK ||
            redlock_audit(client, on_advice, client) != REDLOCK_OK) {
            die("auditing");
        }
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    }
}

static void take_a_turn(uint32_t id, redlock_blocking *client) {
    const enum kind kind = (enum kind)draw(PARTITION);
    const uint32_t held = kind == GROUP                  ? 7 - (1U << draw(NAMES))
                          : kind == SLOT || draw(2) == 0 ? 1
                                                         : 1U << draw(NAMES);
    const char *wanted[NAMES];
    size_t count = 0;
    for (uint32_t name = NAMES; name-- > 0;) {
        wanted[count] = names[name];
        count += held >> name & 1;
    }
    const redlock_options *options =
        REDLOCK_OPTIONS(.ttl_ms = ttl_ms, .wait_ms = (uint64_t)draw(3) * 500,
                        .renew = eviction_policy != NULL || draw(3) != 0,
                        .fence = kind != READER && draw(4) != 0, .shared = kind == READER,
                        .slots = kind == SLOT ? SLOTS : 0, .owner = id % 2 == 0 ? "chaos" : NULL);
    redlock_blocking_lock *lock = NULL;
    if (redlock_blocking_acquire_all(client, wanted, count, options, &lock, NULL) != REDLOCK_OK) {
        return;
    }
    struct grant *grant = hold_for_a_while(id, lock, kind == ADOPTED ? PLAIN : kind, held);
    if (kind == ADOPTED && grant != NULL) {
        hand_on(id, client, lock, grant);
    } else {
        redlock_blocking_release(lock, NULL);
    }
}

struct worker {
    uint32_t id;
    redlock_blocking *client;
    redlock_blocking_lock *locks[PARTITIONS];
    struct grant *grants[PARTITIONS];
};

/* Returns false when the member has ended. */
static bool take_news(struct worker *worker, redlock_blocking_member *member) {
    redlock_member_event event = REDLOCK_NO_MEMBER_EVENT;
    redlock_blocking_lock *lock = NULL;
    redlock_blocking_member_next(member, 10, &event, &(uint32_t){0}, &lock, NULL);
    const uint32_t number = lock != NULL ? redlock_blocking_slot(lock) : 0;
    if (event == REDLOCK_PARTITION_GAINED) {
        worker->locks[number] = lock;
        worker->grants[number] = begin_hold(worker->id, lock, PARTITION, 1U << (NAMES + number));
    } else if (event == REDLOCK_PARTITION_WANTED || event == REDLOCK_PARTITION_LOST) {
        if (worker->grants[number] != NULL) {
            end_hold(worker->grants[number]);
        }
        worker->grants[number] = NULL;
        redlock_blocking_release_nowait(lock, NULL);
    }
    for (uint32_t each = 0; each < PARTITIONS; each++) {
        if (worker->grants[each] != NULL) {
            prolong_hold(worker->grants[each], worker->locks[each]);
        }
    }
    return event != REDLOCK_MEMBER_ENDED;
}

/* It joins, stays for a few seconds and leaves, again and again. */
static void *share_partitions(void *data) {
    struct worker *worker = data;
    for (;;) {
        redlock_blocking_member *member = NULL;
        if (redlock_blocking_join(worker->client, "set", PARTITIONS,
                                  REDLOCK_MEMBER_OPTIONS(.ttl_ms = ttl_ms), &member,
                                  NULL) != REDLOCK_OK) {
            die("joining");
        }
        for (const int64_t end_us = clock_us() + INT64_C(700000) * (2 + worker->id);
             take_news(worker, member);) {
            if (clock_us() > end_us) {
                redlock_blocking_leave(member);
            }
        }
        redlock_blocking_member_free(member);
    }
    return NULL;
}

static redlock_blocking *open_client(const char *list) {
    redlock_blocking *client = NULL;
    if (redlock_blocking_open(
            REDLOCK_CLIENT_OPTIONS(.nodes = list, .timeout_ms = eviction_policy != NULL ? 0 : 300,
                                   .on_log = on_log, .on_ending = on_ending),
            &client, NULL) != REDLOCK_OK) {
        die("opening a client");
    }
    return client;
}

/* A client that has just started knows the least. Half of these list only their own site's host. */
static void run_newcomers(uint32_t site) {
    random_state += CLIENTS + site;
    site_enter(site);
    for (;; sleep_ms(draw(400))) {
        char list[sizeof node_list];
        fleet_node_list(draw(2) == 0 ? site : HUB, list, sizeof list);
        redlock_blocking *client = open_client(list);
        history->newcomers++;
        take_a_turn(CLIENTS + site, client);
        redlock_blocking_close(client);
    }
}

static void run_client(uint32_t id) {
    site_enter(id % (SITES + 1));
    redlock_blocking *client = open_client(id % 2 == 0 ? node_list : node_list_by_name);
    pthread_t thread;
    struct worker worker = {.id = id, .client = client};
    if (pthread_create(&thread, NULL, share_partitions, &worker) != 0) {
        die("starting a thread");
    }
    for (;; sleep_ms(draw(5))) {
        take_a_turn(id, client);
    }
}

/* Every other node may evict from the start, and so keeps copies. */
static void start_node(uint32_t node) {
    char config[128] = "";
    if (eviction_policy != NULL || node % 2 == 0) {
        (void)snprintf(config, sizeof config, "maxmemory %s\nmaxmemory-policy %s",
                       eviction_policy != NULL ? "4mb" : "1gb",
                       eviction_policy != NULL ? eviction_policy : "volatile-random");
    }
    server_start(&nodes[node], config);
}

/* Evicts every key that has a TTL, also where the policy has not allowed that so far. */
static void evict_all(struct server *node) {
    server_run(node, "CONFIG SET maxmemory-policy volatile-random");
    server_run(node, "CONFIG SET maxmemory 1");
    server_run(node, "CONFIG SET maxmemory 1gb");
}

/* The pages outlast any lock, so volatile-ttl evicts locks first. */
static void fill_caches(void) {
    static const char page[8192];
    for (uint32_t node = 0; node < NODES; node++) {
        server_run(&nodes[node], "SET page:%d %b EX 3600", (int)draw(INT32_MAX), page, sizeof page);
    }
}

static uint64_t count_evictions(void) {
    uint64_t count = 0;
    for (uint32_t node = 0; node < NODES; node++) {
        count += (uint64_t)server_info(&nodes[node], "stats", "evicted_keys:");
    }
    return count;
}

static void recover(uint32_t index) {
    struct victim *victim = &victims[index];
    victim->back_us = 0;
    if (*victim->pid != 0) {
        thaw_child(*victim->pid);
    } else if (index >= CLIENTS) {
        start_node(index - CLIENTS);
    } else if ((*victim->pid = fork_child()) == 0) {
        random_state += index;
        run_client(index);
    }
}

static void require_clients_alive(void) {
    if (waitpid(-1, NULL, WNOHANG) > 0) {
        puts("FAILED: a client or a node ended by itself");
        exit(EXIT_FAILURE);
    }
}

static bool strike(void) {
    const uint32_t index = draw(CLIENTS + NODES);
    /* A client that is killed keeps the others waiting for its TTL. */
    if (setup != NULL && (index >= CLIENTS || draw(ttl_ms / 100) != 0)) {
        return false;
    }
    const uint32_t kind = draw(3);
    const int64_t span_us = INT64_C(1000) * draw(2 * ttl_ms);
    struct victim *victim = &victims[index];
    require_clients_alive();
    if (victim->back_us != 0) {
        return false;
    }
    if (kind == 0 && index >= CLIENTS && draw(2) == 0) {
        evict_all(&nodes[index - CLIENTS]);
        return true;
    }
    if (kind == 0 && index >= CLIENTS) {
        server_run(&nodes[index - CLIENTS], "CLIENT KILL TYPE %s",
                   span_us % 3000 ? "normal" : "pubsub");
        return true;
    }
    victim->back_us = clock_us() + span_us;
    if (kind != 1) {
        freeze_child(*victim->pid);
    } else if (index >= CLIENTS) {
        server_kill(&nodes[index - CLIENTS]);
    } else {
        kill_child(victim->pid);
    }
    return true;
}

static void recover_those_due(int64_t now_us) {
    for (uint32_t i = 0; i < CLIENTS + NODES; i++) {
        if (victims[i].back_us != 0 && victims[i].back_us <= now_us) {
            recover(i);
        }
    }
}

/* Returns how many there were. */
static uint64_t cause_faults(int64_t seconds) {
    uint64_t faults = 0;
    recover_those_due(clock_us());
    /* The time counts from when the caches are full, however slow the machine is. */
    while (eviction_policy != NULL && count_evictions() == 0) {
        fill_caches();
    }
    for (const int64_t end_us = clock_us() + seconds * 1000000; clock_us() < end_us;
         sleep_ms(eviction_policy != NULL ? 2 : draw(300))) {
        recover_those_due(clock_us());
        if (eviction_policy != NULL) {
            fill_caches();
        } else {
            faults += strike();
            faults += setup != NULL && upheaval_strike(history->count);
        }
    }
    return eviction_policy != NULL ? count_evictions() : faults;
}

static bool eviction_has_cost_no_lock(uint64_t faults) {
    const bool keeps_ledger = strncmp(eviction_policy, "volatile", strlen("volatile")) == 0;
    const bool is_sound = faults > 0 && (history->losses == 0 || !keeps_ledger);
    printf("%s%s: %" PRIu64 " keys evicted, %" PRIu64 " locks lost\n",
           is_sound ? "" : "FAILED: ", eviction_policy, faults, (uint64_t)history->losses);
    return is_sound;
}

static bool everyone_is_served(void) {
    const int64_t end_us = clock_us() + 120000000;
    for (uint32_t each = 0; each < CLIENTS * KINDS; each++) {
        history->grants_of[each / KINDS][each % KINDS] = 0;
    }
    for (uint32_t each = 0; each < CLIENTS * KINDS; each++) {
        for (; history->grants_of[each / KINDS][each % KINDS] == 0; sleep_ms(1)) {
            if (clock_us() > end_us) {
                printf("FAILED: the faults have stopped, and client %u gets no lock of kind %u\n",
                       each / KINDS, each % KINDS);
                return false;
            }
        }
    }
    return true;
}

static int by_start(const void *left, const void *right) {
    const int64_t a = ((const struct grant *)left)->from_us;
    const int64_t b = ((const struct grant *)right)->from_us;
    return (a > b) - (a < b);
}

/* Of the many failures that one episode can bring, only the first found is worth a line. */
static bool is_news(const struct grant *grant) {
    static bool has_failed;
    const bool is_first = !has_failed;
    has_failed = true;
    return setup != NULL ? upheaval_blame(grant->from_us) : is_first;
}

static bool name_is_sound(size_t count, uint32_t name) {
    bool is_sound = true;
    int64_t written_until_us = 0;
    int64_t held_until_us = 0;
    uint64_t fence = 0;
    const char *shown = name < NAMES ? names[name] : "a partition";
    for (const struct grant *grant = history->grants; grant < history->grants + count; grant++) {
        if (grant->until_us == 0 || (grant->names >> name & 1) == 0) {
            continue;
        }
        const int64_t early_us =
            (grant->kind == READER ? written_until_us : held_until_us) - grant->from_us;
        /* An adopted lock keeps its fence. */
        const bool has_fallen =
            grant->fence != 0 && grant->fence + (grant->kind == ADOPTED) <= fence;
        is_sound &= early_us <= 0 && !has_fallen;
        if (early_us > 0 && is_news(grant)) {
            printf("FAILED: client %u got %s as kind %d, %" PRId64
                   " us before another's validity ended\n",
                   grant->client, shown, (int)grant->kind, early_us);
        }
        if (has_fallen && is_news(grant)) {
            printf("FAILED: for %s, fence %" PRIu64 " came after %" PRIu64 "\n", shown,
                   grant->fence, fence);
        }
        written_until_us = grant->kind != READER ? grant->until_us : written_until_us;
        held_until_us = grant->until_us > held_until_us ? grant->until_us : held_until_us;
        fence = grant->fence != 0 ? grant->fence : fence;
    }
    return is_sound;
}

static bool history_is_sound(size_t count) {
    bool is_sound = true;
    qsort(history->grants, count, sizeof(struct grant), by_start);
    for (uint32_t name = 0; name < NAMES + PARTITIONS; name++) {
        is_sound &= name_is_sound(count, name);
    }
    return is_sound;
}

static void remove_nodes(void) {
    for (uint32_t i = 0; i < NODES; i++) {
        server_destroy(&nodes[i]);
    }
}

static void create_nodes(void) {
    for (size_t i = 0, length = 0; i < NODES; i++) {
        server_create(&nodes[i]);
        length += (size_t)snprintf(node_list + length, sizeof node_list - length, "%s,",
                                   nodes[i].address);
        (void)snprintf(node_list_by_name + strlen(node_list_by_name), 32, "localhost:%u ",
                       nodes[i].port);
        victims[CLIENTS + i] = (struct victim){1, &nodes[i].pid};
    }
    (void)atexit(remove_nodes);
}

struct arguments {
    int64_t seed;
    int64_t seconds;
    const char *faults;
};

static bool read_arguments(int argc, char **argv, struct arguments *arguments) {
    static const struct option options[] = {{"seed", required_argument, NULL, 0},
                                            {"seconds", required_argument, NULL, 1},
                                            {"ttl-ms", required_argument, NULL, 2},
                                            {"evict", required_argument, NULL, 'e'},
                                            {"setup", required_argument, NULL, 's'},
                                            {"faults", required_argument, NULL, 'f'},
                                            {0}};
    int64_t values[] = {1, 30, 400};
    for (int option = 0; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'e') {
            eviction_policy = optarg;
        } else if (option == 's') {
            setup = optarg;
        } else if (option == 'f') {
            arguments->faults = optarg;
        } else if (option == '?' || (values[option] = strtoll(optarg, NULL, 10)) <= 0) {
            return false;
        }
    }
    arguments->seed = values[0];
    arguments->seconds = values[1];
    ttl_ms = (uint32_t)values[2];
    return true;
}

/* Those that no fault strikes: the newcomers of each site, and the auditor. */
static void start_bystanders(pid_t bystanders[SITES + 1]) {
    for (uint32_t site = 0; setup != NULL && site < SITES; site++) {
        bystanders[site] = fork_child();
        if (bystanders[site] == 0) {
            run_newcomers(site);
        }
    }
    bystanders[HUB] = fork_child();
    if (bystanders[HUB] == 0) {
        run_auditor();
    }
}

static void report(const struct arguments *arguments, size_t count, uint64_t faults) {
    printf("seed %" PRId64 ", %" PRId64 " s: %zu grants, %" PRIu64 " faults, %" PRIu64
           " audits, %" PRIu64 " breaks\n",
           arguments->seed, arguments->seconds, count, faults, (uint64_t)history->audits,
           (uint64_t)history->breaks);
    if (setup != NULL) {
        printf("%" PRIu64 " new clients\n", (uint64_t)history->newcomers);
        upheaval_report();
    }
}

int main(int argc, char **argv) {
    struct arguments arguments = {0};
    if (!read_arguments(argc, argv, &arguments) ||
        (setup != NULL && !upheaval_begin(setup, arguments.faults, (unsigned int)arguments.seed))) {
        puts("usage: chaos [--seed N] [--seconds N] [--ttl-ms N] [--evict POLICY]\n"
             "             [--setup sentinel|cluster|address [--faults FAULT,FAULT[,FAULT]]]");
        return 2;
    }
    random_state = (unsigned int)arguments.seed;
    history = shared_memory(sizeof *history);
    if (setup != NULL) {
        fleet_node_list(HUB, node_list, sizeof node_list);
        memcpy(node_list_by_name, node_list, sizeof node_list);
    } else {
        create_nodes();
    }
    for (uint32_t i = 0; i < CLIENTS; i++) {
        victims[i] = (struct victim){1, &clients[i]};
    }

    pid_t bystanders[SITES + 1] = {0};
    start_bystanders(bystanders);
    const uint64_t faults = cause_faults(arguments.seconds);
    recover_those_due(INT64_MAX);
    if (setup != NULL) {
        upheaval_end();
    }
    const bool served = everyone_is_served();
    require_clients_alive();
    for (uint32_t id = 0; id < CLIENTS; id++) {
        kill_child(&clients[id]);
    }
    for (uint32_t site = 0; site <= HUB; site++) {
        kill_child(&bystanders[site]);
    }
    const size_t count = history->count < GRANTS_MAX ? history->count : GRANTS_MAX;
    report(&arguments, count, faults);
    const bool is_sound = history_is_sound(count) && history->alarms == 0 &&
                          (eviction_policy == NULL || eviction_has_cost_no_lock(faults));
    return served && is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
