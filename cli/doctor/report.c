/* redlock doctor's report, for people and for programs. */
#include <inttypes.h>

#include "base/exits.h"
#include "base/print.h"
#include "doctor/checkup.h"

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

static const char *state_of(const struct checkup *checkup) {
    if (checkup->cause != REDLOCK_NODE_RESTARTED) {
        return redlock_cause_name(checkup->cause);
    }
    switch (checkup->stats.age_source) {
    case REDLOCK_AGE_UPTIME:
        return redlock_cause_name(checkup->cause);
    case REDLOCK_AGE_DATA_LOSS:
    case REDLOCK_AGE_EVICTION:
    case REDLOCK_AGE_CLOCK:
        return "lost keys";
    default:
        return "age unknown";
    }
}

static void print_advice(const char *subject, const struct advice *advice) {
    for (uint32_t i = 0; i < advice->count; i++) {
        if (advice->is_aside[i]) {
            (void)fflush(stdout);
            say("%s: %s", subject, advice->lines[i]);
        } else {
            printf("%s: %s\n", subject, advice->lines[i]);
        }
    }
}

void report_print(const struct report *report, int width) {
    const struct checkup *checkups = report->checkups;
    const uint32_t count = report->count;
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
        printf(row, width, stats->address, state_of(checkup), round_trip, or_dash(stats->version),
               or_dash(stats->role), stats->uptime_s >= 0 ? uptime.text : "-",
               or_dash(stats->eviction_policy), or_dash(permissions_of(checkup)));
    }
    putchar('\n');
    for (const struct checkup *checkup = checkups; checkup < checkups + count; checkup++) {
        const redlock_node_stats *stats = &checkup->stats;
        if (stats->agreeing > stats->referees / 2) {
            printf("%s: its primary is %s, by the word of %" PRIu32 " of %" PRIu32 " %s: %s\n",
                   stats->address, stats->primary, stats->agreeing, stats->referees,
                   stats->hash_slot != REDLOCK_NO_SLOT ? "primaries" : "sentinels",
                   stats->agreed_by);
        }
        print_advice(checkup->stats.address, &checkup->advice);
    }
    print_advice("all nodes", &report->advice);
    printf("%s: %" PRIu32 " of %" PRIu32 " nodes can vote, and a lock needs %" PRIu32 "\n",
           report->verdict, report->votes, count, count / 2 + 1);
}

static void print_advice_json(const struct advice *advice) {
    printf(",\"advice\":[");
    for (uint32_t i = 0; i < advice->count; i++) {
        print_json(i == 0 ? "" : ",", advice->lines[i]);
    }
    printf("]");
}

static void print_array(const struct checkup *checkups, uint32_t count) {
    for (const struct checkup *checkup = checkups; checkup < checkups + count; checkup++) {
        const redlock_node_stats *stats = &checkup->stats;
        print_json(checkup == checkups ? "[{\"address\":" : ",{\"address\":", stats->address);
        print_json(",\"state\":", state_of(checkup));
        printf(",\"reachable\":%s,\"votes\":%s,\"round_trip_us\":%" PRIu64 ",\"uptime_s\":%" PRId64,
               was_reached(checkup) ? "true" : "false", checkup->votes ? "true" : "false",
               stats->round_trip_us, stats->uptime_s);
        print_json(",\"version\":", stats->version);
        print_json(",\"role\":", stats->role);
        print_json(",\"eviction_policy\":", stats->eviction_policy);
        print_json(",\"permissions\":", permissions_of(checkup));
        print_json(",\"denied_commands\":", stats->denied_commands);
        printf(",\"age_ms\":%" PRIu64, stats->age_ms);
        if (stats->referees > 0) {
            print_json(",\"primary\":", stats->primary);
            print_json(",\"agreed_by\":", stats->agreed_by);
            printf(",\"agreeing\":%" PRIu32 ",\"referees\":%" PRIu32, stats->agreeing,
                   stats->referees);
        }
        if (stats->hash_slot != REDLOCK_NO_SLOT) {
            printf(",\"hash_slot\":%" PRIu32, stats->hash_slot);
        }
        print_advice_json(&checkup->advice);
        printf("}");
    }
    printf("]");
}

void report_print_json(const struct report *report) {
    print_json("{\"verdict\":", report->verdict);
    printf(",\"votes\":%" PRIu32 ",\"quorum\":%" PRIu32, report->votes, report->count / 2 + 1);
    if (report->ready_in_ms != REDLOCK_FOREVER) {
        printf(",\"safe_in_ms\":%" PRIu64, report->ready_in_ms);
    }
    print_advice_json(&report->advice);
    printf(",\"nodes\":");
    print_array(report->checkups, report->count);
    puts("}");
}
