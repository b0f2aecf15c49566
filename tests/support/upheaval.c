#include "upheaval.h"

#include <hiredis.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server.h"

enum { SERVERS_MAX = 6, GROUP_SERVERS = 2, FREEZE_MAX_MS = 8000, ODDS = 24 };
enum fault { FREEZE, FAILOVER, MOVE, FLUSH, DISCONNECTION, FAULTS };

/* Those of clients with no prefix. */
static const int hash_slots[] = {1382, 6843, 12305};

static struct server servers[SERVERS_MAX];
static uint32_t count;
static bool is_cluster;
static pid_t frozen;
static int64_t thaw_us;
static int64_t calm_us; /* the servers have caught up with the latest fault by then */
static uint32_t struck[FAULTS];

bool upheaval_begin(void) {
    char *ports = getenv("REDLOCK_SANDBOX_PORTS");
    char *pids = getenv("REDLOCK_SANDBOX_PIDS");
    for (; ports != NULL && pids != NULL && *ports != '\0' && count < SERVERS_MAX; count++) {
        servers[count].port = (uint16_t)strtol(ports, &ports, 10);
        servers[count].pid = (pid_t)strtol(pids, &pids, 10);
    }
    is_cluster = count == SERVERS_MAX;
    return count > 0;
}

/* Sentinels close the connections of a server whose role they change. */
static struct server *reach(uint32_t index) {
    struct server *server = &servers[index];
    redisFree(server->admin);
    server->admin = redisConnect("127.0.0.1", server->port);
    server_run(server, "AUTH %s", getenv("REDISCLI_AUTH"));
    return server;
}

static bool is_primary(uint32_t index) {
    return strncmp(server_run(reach(index), "ROLE"), "master", strlen("master")) == 0;
}

struct id {
    char text[41];
};

static struct id id_of(struct server *server) {
    struct id id;
    (void)snprintf(id.text, sizeof id.text, "%.40s", server_run(server, "CLUSTER MYID"));
    return id;
}

/* Takes a hash slot from whichever primary has it. */
static bool move(int hash_slot, uint32_t to) {
    uint32_t from = 0;
    while (from < count &&
           !(is_primary(from) &&
             server_number(&servers[from], "CLUSTER COUNTKEYSINSLOT %d", hash_slot) > 0)) {
        from++;
    }
    if (from == count || from == to || !is_primary(to)) {
        return false;
    }
    struct server *source = &servers[from];
    struct server *target = &servers[to];
    const struct id source_id = id_of(source);
    const struct id target_id = id_of(target);
    server_run(target, "CLUSTER SETSLOT %d IMPORTING %s", hash_slot, source_id.text);
    server_run(source, "CLUSTER SETSLOT %d MIGRATING %s", hash_slot, target_id.text);
    for (char key[256] = "-"; key[0] != '\0'; sleep_ms(20)) {
        (void)snprintf(key, sizeof key, "%.255s",
                       server_run(source, "CLUSTER GETKEYSINSLOT %d 1", hash_slot));
        server_run(source, "MIGRATE 127.0.0.1 %d %s 0 30000 REPLACE AUTH %s", target->port, key,
                   getenv("REDISCLI_AUTH"));
    }
    server_run(target, "CLUSTER SETSLOT %d NODE %s", hash_slot, target_id.text);
    server_run(source, "CLUSTER SETSLOT %d NODE %s", hash_slot, target_id.text);
    return true;
}

static bool fail_over(uint32_t (*draw)(uint32_t)) {
    static const char *const commands[] = {"CLUSTER FAILOVER", "CLUSTER FAILOVER FORCE",
                                           "CLUSTER FAILOVER TAKEOVER"};
    const char *reply =
        is_cluster ? server_run(reach(draw(count)), commands[draw(3)])
                   : server_run(reach(GROUP_SERVERS + draw(3)), "SENTINEL FAILOVER group1");
    return strcmp(reply, "OK") == 0;
}

static bool commit(enum fault fault, uint32_t (*draw)(uint32_t)) {
    const uint32_t server = draw(is_cluster ? count : GROUP_SERVERS);
    switch (fault) {
    case FREEZE:
        frozen = servers[draw(2) == 0 ? server : draw(count)].pid;
        thaw_us = clock_us() + INT64_C(1000) * draw(FREEZE_MAX_MS);
        return kill(frozen, SIGSTOP) == 0;
    case FAILOVER:
        return fail_over(draw);
    case MOVE:
        return is_cluster && move(hash_slots[draw(3)], server);
    case FLUSH:
        return strcmp(server_run(reach(server), "FLUSHALL"), "OK") == 0;
    default:
        return server_number(reach(draw(count)), "CLIENT KILL TYPE normal") > 0;
    }
}

bool upheaval_strike(uint32_t (*draw)(uint32_t)) {
    static const enum fault faults[] = {FREEZE, FREEZE, FAILOVER, FAILOVER,     FAILOVER,
                                        MOVE,   MOVE,   FLUSH,    DISCONNECTION};
    const enum fault fault = faults[draw(sizeof faults / sizeof faults[0])];
    if (frozen != 0 || clock_us() < calm_us || draw(ODDS) != 0 || !commit(fault, draw)) {
        return false;
    }
    struck[fault]++;
    /* Redis can lose track of a hash slot that moves during a failover. */
    calm_us = (frozen != 0 ? thaw_us : clock_us()) + 3000000;
    return true;
}

void upheaval_recover(int64_t now_us) {
    if (frozen != 0 && now_us >= thaw_us) {
        kill(frozen, SIGCONT);
        frozen = 0;
    }
}

void upheaval_report(void) {
    printf("%u freezes, %u failovers by command, %u moves, %u flushes, %u disconnections\n",
           struck[FREEZE], struck[FAILOVER], struck[MOVE], struck[FLUSH], struck[DISCONNECTION]);
}
