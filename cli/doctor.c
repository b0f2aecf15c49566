/* redlock doctor: connects as a real client does, tries a lock, and judges each node. */
#include <inttypes.h>
#include <string.h>

#include "cli.h"
#include "trial.h"

enum severity { FINE, WARNING, UNSAFE };
enum { ADVICE_MAX = 4 };

struct checkup {
    redlock_node_stats stats;
    redlock_cause cause; /* of its connection, or else of the trial lock */
    bool votes;
    enum severity severity;
    uint32_t advice_count;
    char advice[ADVICE_MAX][512];
};

#define ADVISE(checkup, level, ...)                                                                \
    ((checkup)->severity = (level) > (checkup)->severity ? (level) : (checkup)->severity,          \
     (void)snprintf((checkup)->advice[(checkup)->advice_count++], sizeof(checkup)->advice[0],      \
                    __VA_ARGS__))

/* An outage passes, and the quorum is there for it. A wrong setup stays. */
static const char *remedy_for(redlock_cause cause, enum severity *severity) {
    *severity = UNSAFE;
    switch (cause) {
    case REDLOCK_NODE_TLS:
        return "check --tls-ca, --tls-cert and --tls-server-name";
    case REDLOCK_NODE_AUTH:
        return "check the URL's login, or REDLOCK_USER and REDLOCK_PASSWORD";
    case REDLOCK_NODE_DENIED:
        return "grant what man redlock lists, and give --prefix if the ACL limits keys";
    case REDLOCK_NODE_REPLICA:
    case REDLOCK_NODE_CLUSTER:
    case REDLOCK_NODE_DUPLICATE:
        return "list an independent standalone primary in its place";
    case REDLOCK_NODE_OOM:
        *severity = WARNING;
        return "free memory or raise maxmemory";
    case REDLOCK_NODE_PROTOCOL:
    case REDLOCK_NODE_UNREACHABLE:
    case REDLOCK_NODE_SLOW:
        *severity = WARNING;
        return "check that Redis runs there, and whether it needs rediss://";
    default:
        *severity = WARNING;
        return "see the server's log";
    }
}

static void examine(struct checkup *checkup, const struct trial *trial, uint64_t guard_ms) {
    const redlock_node_stats *stats = &checkup->stats;
    const bool connected = stats->state == REDLOCK_NODE_OK;
    const char *detail = connected ? trial->detail : stats->detail;
    checkup->cause = connected ? trial->cause : stats->state;
    checkup->votes = checkup->cause == REDLOCK_NODE_OK;
    if (!checkup->votes) {
        enum severity severity = FINE;
        const char *remedy = remedy_for(checkup->cause, &severity);
        ADVISE(checkup, severity, "%s: %s; %s", redlock_cause_name(checkup->cause), detail, remedy);
    }
    if (stats->eviction_policy[0] != '\0' && strcmp(stats->eviction_policy, "noeviction") != 0) {
        ADVISE(checkup, UNSAFE, "maxmemory-policy %s can evict a held lock; set it to noeviction",
               stats->eviction_policy);
    }
    if (stats->denied_commands[0] != '\0') {
        const bool cannot_renew = strstr(stats->denied_commands, "PTTL") != NULL ||
                                  strstr(stats->denied_commands, "PEXPIRE") != NULL;
        ADVISE(checkup, cannot_renew ? UNSAFE : WARNING,
               "its ACL denies %s; grant them, or the features that use them suffer",
               stats->denied_commands);
    }
    const uint64_t age_ms = stats->uptime_s > 0 ? (uint64_t)(stats->uptime_s - 1) * 1000 : 0;
    if (checkup->votes && stats->uptime_s >= 0 && age_ms < guard_ms) {
        checkup->votes = false;
        checkup->cause = REDLOCK_NODE_RESTARTED;
        ADVISE(checkup, WARNING,
               "just restarted: its vote counts in %s; on new test nodes use --restart-guard off",
               duration_text(guard_ms - age_ms).text);
    }
}

static bool was_reached(const struct checkup *checkup) {
    return checkup->cause != REDLOCK_NODE_UNREACHABLE && checkup->cause != REDLOCK_NODE_SLOW;
}

static const char *or_dash(const char *text) {
    return text[0] != '\0' ? text : "-";
}

static const char *permissions_of(const struct checkup *checkup) {
    if (checkup->cause == REDLOCK_NODE_DENIED || checkup->cause == REDLOCK_NODE_AUTH) {
        return "denied";
    }
    if (checkup->stats.denied_commands[0] != '\0') {
        return "limited";
    }
    return checkup->stats.state == REDLOCK_NODE_OK ? "ok" : "";
}

static void print_table(const struct checkup *checkups, uint32_t count, int width) {
    static const char row[] = "%-*s  %-16s  %10s  %-13s  %-7s  %6s  %-14s  %s\n";
    printf(row, width, "NODE", "STATE", "ROUND TRIP", "VERSION", "ROLE", "UPTIME", "EVICTION",
           "PERMISSIONS");
    for (const struct checkup *checkup = checkups; checkup < checkups + count; checkup++) {
        const redlock_node_stats *stats = &checkup->stats;
        char round_trip[32] = "-";
        if (stats->state == REDLOCK_NODE_OK) {
            (void)snprintf(round_trip, sizeof round_trip, "%.2fms",
                           (double)stats->round_trip_us / 1e3);
        }
        const struct duration_text uptime = duration_text((uint64_t)stats->uptime_s * 1000);
        printf(row, width, stats->address, redlock_cause_name(checkup->cause), round_trip,
               or_dash(stats->version), or_dash(stats->role),
               stats->uptime_s >= 0 ? uptime.text : "-", or_dash(stats->eviction_policy),
               or_dash(permissions_of(checkup)));
    }
    putchar('\n');
    for (const struct checkup *checkup = checkups; checkup < checkups + count; checkup++) {
        for (uint32_t i = 0; i < checkup->advice_count; i++) {
            printf("%s: %s\n", checkup->stats.address, checkup->advice[i]);
        }
    }
}

static void print_array(const struct checkup *checkups, uint32_t count) {
    for (const struct checkup *checkup = checkups; checkup < checkups + count; checkup++) {
        const redlock_node_stats *stats = &checkup->stats;
        print_json(checkup == checkups ? "[{\"address\":" : ",{\"address\":", stats->address);
        print_json(",\"state\":", redlock_cause_name(checkup->cause));
        printf(",\"reachable\":%s,\"votes\":%s,\"round_trip_us\":%" PRIu64 ",\"uptime_s\":%" PRId64,
               was_reached(checkup) ? "true" : "false", checkup->votes ? "true" : "false",
               stats->round_trip_us, stats->uptime_s);
        print_json(",\"version\":", stats->version);
        print_json(",\"role\":", stats->role);
        print_json(",\"eviction_policy\":", stats->eviction_policy);
        print_json(",\"permissions\":", permissions_of(checkup));
        print_json(",\"denied_commands\":", stats->denied_commands);
        printf(",\"advice\":[");
        for (uint32_t i = 0; i < checkup->advice_count; i++) {
            print_json(i == 0 ? "" : ",", checkup->advice[i]);
        }
        printf("]}");
    }
    printf("]");
}

int doctor(const struct settings *settings) {
    static struct checkup checkups[REDLOCK_NODES_MAX];
    redlock_client_options options = settings->client;
    uint64_t guard_ms =
        options.restart_guard_ms != 0 ? options.restart_guard_ms : settings->lock.ttl_ms;
    guard_ms = options.restart_guard_off ? 0 : guard_ms;
    /* Young nodes are to be tried too. Their age is judged here. */
    options.restart_guard_ms = 0;
    options.restart_guard_off = true;
    redlock_client *client = open_client(&options);
    static struct trial trials[REDLOCK_NODES_MAX];
    try_a_lock(client, trials);

    const uint32_t count = node_count(client);
    uint32_t votes = 0;
    bool unsafe = guard_ms != 0 && guard_ms < settings->lock.ttl_ms;
    if (unsafe) {
        say("the restart guard is shorter than the TTL of %s (see --ttl), so a node's restart "
            "could let in a second holder",
            duration_text(settings->lock.ttl_ms).text);
    }
    for (uint32_t node = 0; node < count; node++) {
        checkups[node].stats = node_stats(client, node);
        examine(&checkups[node], &trials[node], guard_ms);
        votes += checkups[node].votes;
        unsafe |= checkups[node].severity == UNSAFE;
    }
    const uint32_t quorum = count / 2 + 1;
    const char *verdict = votes < quorum ? "no quorum" : unsafe ? "unsafe" : "ok";
    if (settings->json) {
        print_json("{\"verdict\":", verdict);
        printf(",\"votes\":%" PRIu32 ",\"quorum\":%" PRIu32 ",\"nodes\":", votes, quorum);
        print_array(checkups, count);
        puts("}");
    } else {
        print_table(checkups, count, address_width(client));
        printf("%s: %" PRIu32 " of %" PRIu32 " nodes can vote, and a lock needs %" PRIu32 "\n",
               verdict, votes, count, quorum);
    }
    close_client(client);
    return votes < quorum ? EX_UNAVAILABLE : unsafe ? EX_CONFIG : EX_OK;
}
