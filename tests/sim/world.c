#include "world.h"

#include <hiredis.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/options.h"
#include "inside.h"

enum packet_kind { PACKET_OPEN, PACKET_DATA, PACKET_CLOSE };

struct packet {
    struct packet *next;
    enum packet_kind kind;
    int64_t sent_ns;
    int64_t due_ns;
    size_t length;
    char bytes[];
};

int64_t world_draw(struct world *world, int64_t limit) {
    /* splitmix64 */
    uint64_t mixed = world->random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return limit <= 0 ? 0 : (int64_t)((mixed ^ (mixed >> 31)) % (uint64_t)limit);
}

void world_trace(const struct world *world, const char *format, ...) {
    if (world->tracing) {
        va_list arguments;
        va_start(arguments, format);
        printf("%10.3f ms  ", (double)world->now_ns / (double)NS_PER_MS);
        vprintf(format, arguments);
        putchar('\n');
        va_end(arguments);
    }
}

/* ---- Wires */

static void post(struct wire *wire, struct lane *lane, enum packet_kind kind, struct span bytes) {
    struct world *world = wire->host->world;
    struct packet *packet = malloc(sizeof *packet + bytes.length);
    if (packet == NULL) {
        world_failed("out of memory");
    }
    const int64_t delay_ns = wire->host->delay_ns[wire->node] +
                             world_draw(world, world->jitter_ns) +
                             (lane == &wire->to_host ? wire->host->reply_delay_ns[wire->node] : 0);
    *packet = (struct packet){NULL, kind, world->now_ns, world->now_ns + delay_ns, bytes.length};
    memcpy(packet->bytes, bytes.bytes, bytes.length);
    *(lane->first == NULL ? &lane->first : &lane->last->next) = packet;
    lane->last = packet;
}

static void post_data(struct wire *wire, struct lane *lane, struct span bytes) {
    struct world *world = wire->host->world;
    world->nodes[wire->node].bytes += bytes.length;
    const size_t split =
        world_draw(world, 8) == 0 ? (size_t)world_draw(world, (int64_t)bytes.length) : 0;
    if (split > 0) {
        post(wire, lane, PACKET_DATA, (struct span){bytes.bytes, split});
    }
    post(wire, lane, PACKET_DATA, (struct span){bytes.bytes + split, bytes.length - split});
}

static void drop_from(struct packet **first) {
    while (*first != NULL) {
        struct packet *packet = *first;
        *first = packet->next;
        free(packet);
    }
}

void wire_reply(struct wire *wire, struct span bytes) {
    if (wire->open) {
        post_data(wire, &wire->to_host, bytes);
    }
}

static int64_t arrival_ns(const struct wire *wire, const struct lane *lane) {
    const struct sim_host *host = wire->host;
    if (lane->first == NULL || wire->dropped) {
        return NEVER;
    }
    return later(lane->first->due_ns, host->cut_until_ns[wire->node]);
}

static void deliver(struct wire *wire, struct lane *lane) {
    struct packet *packet = lane->first;
    lane->first = packet->next;
    const struct span bytes = {packet->bytes, packet->length};
    if (lane == &wire->to_node && packet->kind == PACKET_DATA) {
        wire->sent_ns = packet->sent_ns;
        node_receive(wire->host->world, wire, bytes);
    } else if (lane == &wire->to_node) {
        wire->served = false;
    } else if (packet->kind == PACKET_OPEN) {
        client_connected(wire->host->client, wire->connection, wire->lookup_age_ns);
    } else if (packet->kind == PACKET_DATA) {
        client_received(wire->host->client, wire->connection, bytes);
    } else {
        client_failed(wire->host->client, wire->connection,
                      &(struct fault){REDLOCK_NODE_UNREACHABLE, "reset"});
    }
    free(packet);
}

static void collect_wires(struct world *world, bool all) {
    for (uint32_t i = world->wire_count; i-- > 0;) {
        struct wire *wire = world->wires[i];
        if (all || (!wire->open && !wire->served)) {
            drop_from(&wire->to_node.first);
            drop_from(&wire->to_host.first);
            redisReaderFree(wire->commands);
            free(wire);
            world->wires[i] = world->wires[--world->wire_count];
        }
    }
}

static struct wire *wire_of(const struct sim_host *host, uint32_t connection) {
    for (uint32_t i = 0; i < host->world->wire_count; i++) {
        struct wire *wire = host->world->wires[i];
        if (wire->host == host && wire->open && wire->connection == connection) {
            return wire;
        }
    }
    return NULL;
}

/* ---- The host that a client runs on */

static int64_t host_clock_ns(const void *context) {
    const struct sim_host *host = context;
    const int64_t now_ns = host->world->now_ns;
    return NS_PER_S * (1 + host->index) + now_ns + now_ns / NS_PER_US * host->fast_ppm / 1000;
}

static uint64_t host_wall_us(const void *context) {
    const struct sim_host *host = context;
    return (uint64_t)((WORLD_EPOCH_S * NS_PER_S + host->world->now_ns + host->wall_skew_ns) /
                      NS_PER_US);
}

static void host_wake(void *context) {
    struct sim_host *host = context;
    /* A moment later, so that answers can share a turn. */
    host->turn_ns = earlier(host->turn_ns, host->world->now_ns + host->world->jitter_ns / 4);
}

static void host_connect(void *context, uint32_t connection, const struct address *address) {
    struct sim_host *host = context;
    struct world *world = host->world;
    const uint32_t named = (uint32_t)(address->place.host[1] - '0');
    const uint32_t node = host->lookups_fail_since_ns != 0 ? named : world->nodes[named].server;
    struct wire *wire = calloc(1, sizeof *wire);
    if (wire == NULL || world->wire_count == WIRES_MAX) {
        world_failed("too many connections");
    }
    *wire =
        (struct wire){.host = host,
                      .connection = connection,
                      .open = true,
                      .node = node,
                      .served = world->nodes[node].up && !world->nodes[node].refuses_connections,
                      .commands = redisReaderCreate()};
    if (host->lookups_fail_since_ns != 0) {
        wire->lookup_age_ns = world->now_ns - host->lookups_fail_since_ns;
    }
    world->wires[world->wire_count++] = wire;
    world->nodes[node].connections++;
    post(wire, &wire->to_host, wire->served ? PACKET_OPEN : PACKET_CLOSE, span_of(""));
    if (wire->served && world->nodes[node].is_full_of_clients) {
        wire->served = false;
        wire_reply(wire, span_of("-ERR max number of clients reached\r\n"));
    }
}

static void host_disconnect(void *context, uint32_t connection, bool discards) {
    (void)discards; /* what is on its way may land all the same */
    struct wire *wire = wire_of(context, connection);
    if (wire != NULL) {
        wire->open = false;
        wire->served &= !wire->dropped;
        drop_from(&wire->to_host.first);
        post(wire, &wire->to_node, PACKET_CLOSE, span_of(""));
    }
}

static size_t host_send(void *context, uint32_t connection, struct span bytes) {
    struct sim_host *host = context;
    struct world *world = host->world;
    if (host->crashed) {
        client_failed(host->client, connection,
                      &(struct fault){REDLOCK_NODE_UNREACHABLE, "crashed"});
        return 0;
    }
    if (world->stall_odds != 0 && world_draw(world, world->stall_odds) == 0) {
        host_stall(host, world_draw(world, world->stall_ns));
    }
    struct wire *wire = wire_of(host, connection);
    const size_t whole = bytes.length;
    if (world->short_write_odds != 0 && world_draw(world, world->short_write_odds) == 0) {
        /* A socket that is empty takes something. */
        const int64_t least = arrival_ns(wire, &wire->to_node) == NEVER;
        bytes.length = (size_t)later(world_draw(world, (int64_t)bytes.length), least);
    }
    if (world->before_write != NULL) {
        bytes.length = world->before_write(wire, bytes.length);
    }
    host->has_more_to_write |= bytes.length < whole;
    if (wire->served && bytes.length > 0) {
        post_data(wire, &wire->to_node, bytes);
    }
    return bytes.length;
}

static void host_receive(void *context) {
    const struct sim_host *host = context;
    for (uint32_t i = 0; i < host->world->wire_count; i++) {
        struct wire *wire = host->world->wires[i];
        while (wire->host == host && arrival_ns(wire, &wire->to_host) <= host->world->now_ns) {
            deliver(wire, &wire->to_host);
        }
    }
}

static const struct host_ops sim_ops = {
    .now_ns = host_clock_ns,
    .wall_us = host_wall_us,
    .wake = host_wake,
    .connect = host_connect,
    .disconnect = host_disconnect,
    .send = host_send,
    .receive = host_receive,
};

redlock_client *host_open(struct sim_host *host, const redlock_client_options *options) {
    struct world *world = host->world;
    char nodes[] = "n0,n1,n2,n3,n4,n5,n6,";
    nodes[3 * world->node_count] = '\0';
    redlock_client_options given = *options;
    given.nodes = given.nodes != NULL ? given.nodes : nodes;
    struct host seam = {
        .ops = &sim_ops, .context = host, .random.seed = (uint64_t)world_draw(world, INT64_MAX)};
    for (size_t i = 0; i < sizeof seam.random.id; i++) {
        seam.random.id[i] = (uint8_t)world_draw(world, 256);
    }
    redlock_client_options checked;
    redlock_error error;
    struct address_list addresses;
    if (options_read_client(&checked, &addresses, &given, &error) != REDLOCK_OK) {
        world_failed(error.message);
    }
    host->client = client_create(&checked, &addresses, &seam);
    host->crashed = false;
    world->host_count = host->index < world->host_count ? world->host_count : host->index + 1;
    host->turn_ns = world->now_ns;
    return host->client;
}

static void run_turn(struct sim_host *host) {
    redlock_client *client = host->client;
    const int64_t now_ns = host->world->now_ns;
    host->in_turn = true;
    const struct next_turn next = client_turn(client);
    host->in_turn = false;
    /* As on libuv, timers are whole milliseconds and at least one. */
    const int64_t wait_ns = earlier(next.due_ns - host_clock_ns(host), NS_PER_S);
    const int64_t wait_ms = later(1, (wait_ns + NS_PER_MS - 1) / NS_PER_MS);
    host->turn_ns = next.at_once ? now_ns + NS_PER_US
                                 : host->world->now_ns +
                                       wait_ms * NS_PER_MS * 1000000 / (1000000 + host->fast_ppm);
    if (host->has_more_to_write) {
        host->has_more_to_write = false;
        host_wake(host);
    }
    if (next.never) {
        host->client = NULL;
        client_finish(client);
    }
}

void host_crash(struct sim_host *host) {
    world_trace(host->world, "c%u crashes", host->index);
    host->crashed = true;
    redlock_client_close(host->client, NULL, NULL);
    inside_skip_flush(host->client);
    while (host->client != NULL) {
        run_turn(host);
    }
}

void host_stall(struct sim_host *host, int64_t duration_ns) {
    world_trace(host->world, "c%u stalls for %lld ms", host->index,
                (long long)(duration_ns / NS_PER_MS));
    world_run_until(host->world, host->world->now_ns + duration_ns);
}

void host_reset(struct sim_host *host, uint32_t node, int64_t late_ns) {
    struct world *world = host->world;
    world_trace(world, "c%u's connections to n%u are reset", host->index, node);
    for (uint32_t i = 0; i < world->wire_count; i++) {
        struct wire *wire = world->wires[i];
        if (wire->host != host || wire->node != node || !wire->open) {
            continue;
        }
        for (struct packet *packet = wire->to_node.first; packet != NULL; packet = packet->next) {
            packet->due_ns += late_ns;
            if (world_draw(world, 4) == 0) {
                drop_from(&packet->next);
                post(wire, &(struct lane){packet, packet}, PACKET_CLOSE, span_of(""));
                wire->to_node.last = packet->next;
                break;
            }
        }
        drop_from(&wire->to_host.first);
        post(wire, &wire->to_host, PACKET_CLOSE, span_of(""));
    }
}

void host_drop(struct sim_host *host, uint32_t node) {
    struct world *world = host->world;
    world_trace(world, "c%u's connections to n%u are dropped", host->index, node);
    for (uint32_t i = 0; i < world->wire_count; i++) {
        struct wire *wire = world->wires[i];
        /* The real host has a time limit on connecting, and this one has none. */
        const bool is_connecting =
            wire->to_host.first != NULL && wire->to_host.first->kind != PACKET_DATA;
        wire->dropped |= wire->host == host && wire->node == node && wire->open && !is_connecting;
    }
}

void node_kill(struct world *world, uint32_t node) {
    world_trace(world, "n%u is killed", node);
    world->nodes[node].up = false;
    for (uint32_t i = 0; i < world->wire_count; i++) {
        struct wire *wire = world->wires[i];
        if (wire->node == node && wire->served) {
            wire->served = false;
            drop_from(&wire->to_node.first);
            if (wire->open) {
                post(wire, &wire->to_host, PACKET_CLOSE, span_of(""));
            }
        }
    }
}

/* ---- Time */

struct step {
    int64_t at_ns;
    struct wire *wire;
    struct lane *lane;
    struct sim_host *host;
};

static void consider(struct step *best, struct step candidate) {
    if (candidate.at_ns < best->at_ns) {
        *best = candidate;
    }
}

/* At a tie a turn comes before a packet, as a timer comes before a read on a real loop. */
static struct step next_step(struct world *world) {
    struct step best = {.at_ns = NEVER};
    for (struct sim_host *host = world->hosts; host < world->hosts + world->host_count; host++) {
        if (host->client != NULL && !host->in_turn) {
            consider(&best,
                     (struct step){later(host->turn_ns, host->paused_until_ns), .host = host});
        }
    }
    for (uint32_t i = 0; i < world->wire_count; i++) {
        struct wire *wire = world->wires[i];
        if (wire->to_node.first != NULL && wire->served) {
            const int64_t thaw_ns = world->nodes[wire->node].frozen_until_ns;
            consider(&best, (struct step){later(arrival_ns(wire, &wire->to_node), thaw_ns), wire,
                                          &wire->to_node, NULL});
        }
        if (wire->to_host.first != NULL && !wire->host->in_turn) {
            const int64_t resume_ns = wire->host->paused_until_ns;
            consider(&best, (struct step){later(arrival_ns(wire, &wire->to_host), resume_ns), wire,
                                          &wire->to_host, NULL});
        }
    }
    return best;
}

void world_run_until(struct world *world, int64_t end_ns) {
    for (struct step step = next_step(world); step.at_ns <= end_ns; step = next_step(world)) {
        world->now_ns = later(world->now_ns, step.at_ns);
        if (step.host != NULL) {
            run_turn(step.host);
            collect_wires(world, false);
        } else if (step.wire != NULL) {
            deliver(step.wire, step.lane);
        }
        if (world->after_step != NULL) {
            world->after_step(world);
        }
    }
    world->now_ns = later(world->now_ns, end_ns);
}

void world_init(struct world *world, uint64_t seed, uint32_t node_count) {
    *world = (struct world){.random = seed, .node_count = node_count, .jitter_ns = 100 * NS_PER_US};
    for (uint32_t i = 0; i < WORLD_HOSTS_MAX; i++) {
        world->hosts[i] = (struct sim_host){.world = world, .index = i};
    }
    node_forget_all();
    for (uint32_t node = 0; node < node_count; node++) {
        world->nodes[node].server = node;
        node_boot(world, node, 7200 * NS_PER_S);
    }
}

void world_destroy(struct world *world) {
    for (uint32_t i = 0; i < WORLD_HOSTS_MAX; i++) {
        if (world->hosts[i].client != NULL) {
            host_crash(&world->hosts[i]);
        }
    }
    collect_wires(world, true);
}
