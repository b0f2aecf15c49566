/* The least that any client could do: raw sockets, commands formatted once, one buffer for all
 * nodes, one cached script for a turn's releases, and replies only counted. */
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "baseline.h"
#include "support/process.h"

#define TOKEN "$31\r\n0123456789012345678901234567890\r\n"

enum { RING_SIZE = 1 << 16, BATCH_MAX = 256, SLOTS_MAX = 1024 };

struct formatted {
    size_t set_length;
    size_t pair_length;
    char set[128];
    char pair[96]; /* key and token */
};

/* A step is over when a quorum has given this many replies. */
struct step {
    struct slot *slot;
    uint64_t replies;
    void (*on_quorum)(struct slot *slot);
};

static int sockets[BASELINE_NODES_MAX];
static uint64_t replies[BASELINE_NODES_MAX];
static uint32_t node_count;
static int poller;
static char sha[41];
static struct formatted formats[SLOTS_MAX];
static size_t format_count;

static struct step steps[RING_SIZE];
static uint64_t first_step;
static uint64_t next_step;
static uint64_t calls;
static char output[SLOTS_MAX * 256];
static size_t output_length;
static struct slot *releases[SLOTS_MAX];
static size_t release_count;

static void put(const char *bytes, size_t length) {
    memcpy(output + output_length, bytes, length);
    output_length += length;
}

static void format_commands(struct slot *slot) {
    if (format_count == SLOTS_MAX) {
        give_up("too many in flight");
    }
    struct formatted *commands = slot->state = &formats[format_count++];
    commands->pair_length = (size_t)snprintf(commands->pair, sizeof commands->pair,
                                             "$%zu\r\n%s\r\n" TOKEN, slot->name_length, slot->name);
    commands->set_length = (size_t)snprintf(commands->set, sizeof commands->set,
                                            "*6\r\n$3\r\nSET\r\n$%zu\r\n%s\r\n" TOKEN
                                            "$2\r\nNX\r\n$2\r\nPX\r\n$5\r\n%d\r\n",
                                            slot->name_length, slot->name, CYCLE_TTL_MS);
}

void client_acquire(struct slot *slot) {
    if (slot->state == NULL) {
        format_commands(slot);
    }
    const struct formatted *commands = slot->state;
    put(commands->set, commands->set_length);
    steps[next_step++ % RING_SIZE] = (struct step){slot, ++calls, cycle_acquired};
}

void client_release(struct slot *slot) {
    releases[release_count++] = slot;
}

static void flush(void) {
    for (size_t i = 0; i < release_count; i++) {
        if (i % BATCH_MAX == 0) {
            const size_t batch = release_count - i < BATCH_MAX ? release_count - i : BATCH_MAX;
            output_length += (size_t)snprintf(output + output_length, 128,
                                              "*%zu\r\n$7\r\nEVALSHA\r\n$40\r\n%s\r\n$1\r\n0\r\n",
                                              3 + 2 * batch, sha);
            calls++;
        }
        const struct formatted *commands = releases[i]->state;
        put(commands->pair, commands->pair_length);
        steps[next_step++ % RING_SIZE] = (struct step){releases[i], calls, cycle_released};
    }
    for (uint32_t i = 0; i < node_count && output_length > 0; i++) {
        if (send(sockets[i], output, output_length, MSG_NOSIGNAL) != (ssize_t)output_length) {
            give_up("cannot send");
        }
    }
    release_count = output_length = 0;
}

/* Every good reply is one line, and none has a "-": errors and nil do. */
static void count_replies(void) {
    struct epoll_event events[BASELINE_NODES_MAX];
    for (int i = epoll_wait(poller, events, BASELINE_NODES_MAX, 1000); i-- > 0;) {
        char input[16384];
        const uint32_t node = events[i].data.u32;
        const ssize_t length = recv(sockets[node], input, sizeof input, 0);
        if (length <= 0 || memchr(input, '-', (size_t)length) != NULL) {
            give_up("a node refused a command");
        }
        for (ssize_t at = 0; at < length; at++) {
            replies[node] += input[at] == '\n';
        }
    }
}

static uint32_t nodes_past(uint64_t count) {
    uint32_t nodes = 0;
    for (uint32_t i = 0; i < node_count; i++) {
        nodes += replies[i] >= count;
    }
    return nodes;
}

void client_poll(void) {
    flush();
    count_replies();
    while (first_step < next_step &&
           nodes_past(steps[first_step % RING_SIZE].replies) > node_count / 2) {
        const struct step step = steps[first_step++ % RING_SIZE];
        step.on_quorum(step.slot);
    }
}

void baseline_open(const uint16_t *ports, uint32_t count) {
    static const char load[] = "SCRIPT LOAD \"local keys, ours, count = {}, {}, 0 "
                               "for i = 1, #ARGV / 2 do keys[i] = ARGV[2 * i - 1] end "
                               "local values = redis.call('MGET', unpack(keys)) "
                               "for i = 1, #keys do if values[i] == ARGV[2 * i] then count = count "
                               "+ 1 ours[count] = keys[i] "
                               "end end return redis.call('DEL', unpack(ours)) - #keys\"\r\n";
    poller = epoll_create1(0);
    for (node_count = 0; node_count < count; node_count++) {
        char reply[sizeof "$40\r\n\r\n" - 1 + 40];
        const int fd = sockets[node_count] = connect_port(ports[node_count]);
        if (send(fd, load, sizeof load - 1, MSG_NOSIGNAL) < 0 ||
            recv(fd, reply, sizeof reply, MSG_WAITALL) != sizeof reply || reply[0] != '$') {
            give_up("cannot load the script");
        }
        memcpy(sha, reply + strlen("$40\r\n"), 40);
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u32 = node_count}});
    }
}

void baseline_drain(void) {
    while (nodes_past(calls) < node_count) {
        count_replies();
    }
}
