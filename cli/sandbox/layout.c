#include "sandbox/layout.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    SENTINELS = 3,
    HASH_SLOTS = 16384,
    BUS_OFFSET = 10000, /* of a cluster node's second port */
    PORT_TRIES = 1000,
    FAILOVER_MS = 3000, /* of silence, after which a primary is replaced */
};

struct server_file plan_file(const struct plan *plan, uint32_t server, const char *kind) {
    struct server_file file;
    (void)snprintf(file.path, sizeof file.path, "%s/%hhu.%.4s", plan->directory,
                   (unsigned char)(server + 1), kind);
    return file;
}

uint32_t plan_count(const struct plan *plan) {
    return plan->layout == LAYOUT_STANDALONE
               ? plan->primaries
               : 2 * plan->primaries + (plan->layout == LAYOUT_SENTINEL ? SENTINELS : 0);
}

bool plan_is_sentinel(const struct plan *plan, uint32_t server) {
    return plan->layout == LAYOUT_SENTINEL && server >= 2 * plan->primaries;
}

/* A socket that is bound, and does not listen, keeps its port from all but a server that names it.
 * Returns that socket or -1. With 0, `*port` gets any. */
static int reserve(uint16_t *port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
         setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
         getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)) {
        close(fd);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

static bool choose_port(const struct plan *plan, uint16_t *port) {
    for (uint32_t tries = 0; tries < PORT_TRIES; tries++) {
        *port = 0;
        const int fd = reserve(port);
        if (fd < 0 || plan->layout != LAYOUT_CLUSTER) {
            return fd >= 0;
        }
        if (*port <= UINT16_MAX - BUS_OFFSET &&
            reserve(&(uint16_t){(uint16_t)(*port + BUS_OFFSET)}) >= 0) {
            return true;
        }
        close(fd);
    }
    errno = EADDRINUSE;
    return false;
}

/* Of 40 hexadecimal digits, which are the same in no two sandboxes. */
static void print_id(const struct plan *plan, uint32_t server, FILE *file) {
    (void)fprintf(file, "%08x%032x", server + 1, (unsigned)getpid() << 16 | plan->ports[server]);
}

/* A cluster that is written down need not meet first. */
static void print_cluster_table(const struct plan *plan, uint32_t myself, FILE *file) {
    for (uint32_t server = 0; server < plan_count(plan); server++) {
        const uint32_t primary = server % plan->primaries;
        print_id(plan, server, file);
        (void)fprintf(file, " 127.0.0.1:%u@%u %s%s ", plan->ports[server],
                      plan->ports[server] + (unsigned)BUS_OFFSET, server == myself ? "myself," : "",
                      server == primary ? "master -" : "slave");
        if (server == primary) {
            (void)fprintf(file, "0 0 %u connected %u-%u\n", primary + 1,
                          primary * HASH_SLOTS / plan->primaries,
                          (primary + 1) * HASH_SLOTS / plan->primaries - 1);
        } else {
            print_id(plan, primary, file);
            (void)fprintf(file, " 0 0 %u connected\n", primary + 1);
        }
    }
    (void)fprintf(file, "vars currentEpoch %u lastVoteEpoch 0\n", plan->primaries);
}

static void print_sentinel_settings(const struct plan *plan, uint32_t myself, FILE *file) {
    (void)fputs("sentinel myid ", file);
    print_id(plan, myself, file);
    for (uint32_t group = 1; group <= plan->primaries; group++) {
        (void)fprintf(file, "\nsentinel monitor group%u 127.0.0.1 %u 2", group,
                      plan->ports[group - 1]);
        (void)fprintf(file, "\nsentinel auth-pass group%u %s", group, plan->password);
        (void)fprintf(file, "\nsentinel down-after-milliseconds group%u %d", group, FAILOVER_MS);
        (void)fprintf(file, "\nsentinel failover-timeout group%u %d", group, 2 * FAILOVER_MS);
        for (uint32_t other = 2 * plan->primaries; other < plan_count(plan); other++) {
            if (other != myself) {
                (void)fprintf(file, "\nsentinel known-sentinel group%u 127.0.0.1 %u ", group,
                              plan->ports[other]);
                print_id(plan, other, file);
            }
        }
    }
    (void)fputs("\n", file);
}

static void print_settings(const struct plan *plan, uint32_t server, FILE *file) {
    (void)fprintf(file, "port %u\nunixsocket %s\nunixsocketperm 700\ndir %s\n", plan->ports[server],
                  plan_file(plan, server, "sock").path, plan->directory);
    if (plan->layout != LAYOUT_STANDALONE) {
        (void)fprintf(file, "bind 127.0.0.1\nrequirepass %s\n", plan->password);
    }
    if (plan_is_sentinel(plan, server)) {
        print_sentinel_settings(plan, server, file);
        return;
    }
    (void)fprintf(file, "save \"\"\ndbfilename %u.rdb\n", server + 1);
    if (plan->layout != LAYOUT_STANDALONE) {
        (void)fprintf(file, "masterauth %s\nrepl-diskless-sync-delay 0\n", plan->password);
    }
    if (plan->layout == LAYOUT_CLUSTER) {
        (void)fprintf(file,
                      "cluster-enabled yes\ncluster-config-file %s\ncluster-node-timeout %d\n",
                      plan_file(plan, server, "all").path, FAILOVER_MS);
        /* Otherwise a new replica is not promoted before its primary's first ping. */
        (void)fputs("repl-ping-replica-period 1\n", file);
    } else if (server >= plan->primaries) {
        (void)fprintf(file, "replicaof 127.0.0.1 %u\n", plan->ports[server - plan->primaries]);
    }
}

static bool write_file(const struct plan *plan, uint32_t server, const char *kind,
                       void (*print)(const struct plan *, uint32_t, FILE *)) {
    FILE *file = fopen(plan_file(plan, server, kind).path, "we");
    if (file == NULL) {
        return false;
    }
    print(plan, server, file);
    return fclose(file) == 0;
}

bool plan_prepare(struct plan *plan) {
    uint64_t secret[2];
    bool works = getrandom(secret, sizeof secret, 0) == sizeof secret;
    for (uint32_t server = 0; plan->layout != LAYOUT_STANDALONE && server < plan_count(plan);
         server++) {
        works = works && choose_port(plan, &plan->ports[server]);
    }
    if (works && plan->layout != LAYOUT_STANDALONE) {
        (void)snprintf(plan->password, sizeof plan->password, "%016llx%016llx",
                       (unsigned long long)secret[0], (unsigned long long)secret[1]);
    }
    for (uint32_t server = 0; server < plan_count(plan); server++) {
        works = works && write_file(plan, server, "conf", print_settings) &&
                (plan->layout != LAYOUT_CLUSTER ||
                 write_file(plan, server, "all", print_cluster_table));
    }
    return works;
}

struct readiness plan_readiness(const struct plan *plan, uint32_t server, char room[64]) {
    if (plan_is_sentinel(plan, server)) {
        (void)snprintf(room, 64, "SENTINEL REPLICAS group%u", plan->primaries);
        return (struct readiness){room, "master-link-status\r\n$2\r\nok"};
    }
    if (server >= plan->primaries) {
        return (struct readiness){"INFO replication", "master_link_status:up"};
    }
    return plan->layout == LAYOUT_CLUSTER ? (struct readiness){"CLUSTER INFO", "cluster_state:ok"}
                                          : (struct readiness){"PING", "PONG"};
}

static void print_hosts(const struct plan *plan, uint32_t first, uint32_t end, FILE *file) {
    for (uint32_t server = first; server < end; server++) {
        (void)fprintf(file, "%s127.0.0.1:%u", server > first ? "," : "", plan->ports[server]);
    }
}

void plan_print_nodes(const struct plan *plan, FILE *file) {
    if (plan->layout == LAYOUT_CLUSTER) {
        (void)fprintf(file, "redis+cluster://:%s@", plan->password);
        print_hosts(plan, 0, plan->primaries, file);
        return;
    }
    for (uint32_t server = 0; server < plan->primaries; server++) {
        (void)fputs(server > 0 ? "," : "", file);
        if (plan->layout == LAYOUT_STANDALONE) {
            (void)fprintf(file, "unix://%s", plan_file(plan, server, "sock").path);
        } else {
            (void)fprintf(file, "redis+sentinel://:%s@", plan->password);
            print_hosts(plan, 2 * plan->primaries, plan_count(plan), file);
            (void)fprintf(file, "/group%u", server + 1);
        }
    }
}
