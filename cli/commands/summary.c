#include "commands/summary.h"

#include <inttypes.h>
#include <string.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"

enum { NAME_COLUMNS = 24, OWNER_COLUMNS = 28 };

static const struct {
    const char *word;
    const char *problem;
    const char *note;
} states[] = {
    [REDLOCK_KEY_FREE] = {"free", NULL, ""},
    [REDLOCK_KEY_HELD] = {"held", NULL, ""},
    [REDLOCK_KEY_OFFERED] = {"offered", NULL, "kept for the next waiter"},
    [REDLOCK_KEY_NO_EXPIRY] = {"held", "no expiry", "no expiry: see redlock sweep"},
    [REDLOCK_KEY_NOT_A_LOCK] = {"blocked", "not a lock", "not a lock: the key is not a string"},
    [REDLOCK_KEY_UNKNOWN] = {"away", NULL, ""},
};

struct detail {
    char text[256];
};

static struct detail detail_of(const redlock_finding *finding) {
    struct detail detail;
    if (finding->state == REDLOCK_KEY_UNKNOWN) {
        (void)snprintf(detail.text, sizeof detail.text, "%s: %s",
                       redlock_cause_name(finding->cause), finding->detail);
    } else {
        (void)snprintf(detail.text, sizeof detail.text, "%s%s", states[finding->state].note,
                       finding->detail);
    }
    return detail;
}

/* Asking for each row of a long list would take longer than the list. */
static const char *address_of(redlock_client *client, uint32_t node) {
    static char addresses[REDLOCK_NODES_MAX][512];
    if (addresses[node][0] == '\0') {
        (void)snprintf(addresses[node], sizeof addresses[node], "%s",
                       node_stats(client, node).address);
    }
    return addresses[node];
}

static void print_json_number(const char *name, uint64_t number, bool is_known) {
    if (is_known) {
        printf(",\"%s\":%" PRIu64, name, number);
    } else {
        printf(",\"%s\":null", name);
    }
}

static void print_json_owner(const char *before, const char *owner) {
    if (owner[0] != '\0') {
        print_json(before, owner);
    } else {
        printf("%snull", before);
    }
}

void summary_print_json(redlock_client *client, const redlock_summary *summary) {
    printf("\"name\":");
    print_json_bytes(summary->name, summary->name_length);
    print_json(",\"verdict\":", redlock_verdict_name(summary->verdict));
    print_json_owner(",\"owner\":", summary->owner);
    print_json_number("fence", summary->fence, summary->fence != 0);
    print_json_number("held_ms", summary->held_ms, summary->held_ms != 0);
    print_json_number("free_in_ms", summary->free_in_ms, summary->free_in_ms != REDLOCK_FOREVER);
    printf(",\"waiters\":%" PRIu64 ",\"readers\":%" PRIu64 ",\"slots\":%" PRIu32
           ",\"group_size\":%" PRIu32,
           summary->waiters, summary->readers, summary->slots, summary->group_size);
    printf(",\"first_waiters\":[");
    for (uint32_t i = 0; i < summary->first_waiter_count; i++) {
        const redlock_waiter *waiter = summary->first_waiters[i];
        print_json_owner(i == 0 ? "{\"owner\":" : ",{\"owner\":", waiter->owner);
        print_json_number("waited_ms", waiter->waited_ms, waiter->waited_ms != 0);
        printf("}");
    }
    printf("]");
    for (uint32_t node = 0; node < summary->nodes; node++) {
        const redlock_finding *finding = summary->findings[node];
        print_json(node == 0 ? ",\"nodes\":[{\"address\":" : ",{\"address\":",
                   address_of(client, node));
        print_json(",\"state\":", states[finding->state].word);
        printf(",\"ttl_ms\":%" PRIu64 ",\"waiters\":%" PRIu64, finding->ttl_ms, finding->waiters);
        if (states[finding->state].problem != NULL) {
            print_json(",\"problem\":", states[finding->state].problem);
        }
        print_json(",\"detail\":", detail_of(finding).text);
        printf("}");
    }
    printf("]");
}

static struct duration_text time_or_dash(uint64_t ms) {
    return ms != 0 && ms != REDLOCK_FOREVER ? duration_text(ms) : (struct duration_text){"-"};
}

static void print_column(const char *bytes, size_t length, int width) {
    const int taken = print_name(bytes, length);
    printf("%*s  ", taken < width ? width - taken : 0, "");
}

void summary_print_heading(void) {
    printf("%-*s  %-9s  %-*s  %8s  %9s  %7s\n", NAME_COLUMNS, "NAME", "VERDICT", OWNER_COLUMNS,
           "OWNER", "HELD FOR", "TIME LEFT", "WAITERS");
}

void summary_print_row(const redlock_summary *summary) {
    const char *owner = summary->owner[0] != '\0' ? summary->owner : "-";
    print_column(summary->name, summary->name_length, NAME_COLUMNS);
    printf("%-9s  ", redlock_verdict_name(summary->verdict));
    print_column(owner, strlen(owner), OWNER_COLUMNS);
    printf("%8s  %9s  %7" PRIu64 "\n", time_or_dash(summary->held_ms).text,
           time_or_dash(summary->free_in_ms).text, summary->waiters);
}

void summary_print_holder(const redlock_summary *summary) {
    if (summary->readers > 0) {
        printf("%" PRIu64 " reader%s%s", summary->readers, summary->readers == 1 ? "" : "s",
               summary->owner[0] != '\0' ? ": " : "");
    }
    if (summary->owner[0] != '\0') {
        putchar('"');
        print_name(summary->owner, strlen(summary->owner));
        putchar('"');
    } else if (summary->readers == 0) {
        printf("a holder that gave no owner");
    }
    if (summary->held_ms != 0) {
        printf(", taken %s ago", duration_text(summary->held_ms).text);
    }
    if (summary->group_size != 0) {
        printf(" in a group of %" PRIu32 " names", summary->group_size);
    }
}

void summary_print_waiters(const redlock_summary *summary) {
    if (summary->first_waiter_count == 0) {
        return;
    }
    printf("%5s  %-*s  %10s\n", "PLACE", OWNER_COLUMNS, "WAITER", "WAITED FOR");
    for (uint32_t i = 0; i < summary->first_waiter_count; i++) {
        const redlock_waiter *waiter = summary->first_waiters[i];
        const char *owner = waiter->owner[0] != '\0' ? waiter->owner : "-";
        printf("%5" PRIu32 "  ", i + 1);
        print_column(owner, strlen(owner), OWNER_COLUMNS);
        printf("%10s\n", time_or_dash(waiter->waited_ms).text);
    }
    if (summary->waiters > summary->first_waiter_count) {
        printf("%5s  and %" PRIu64 " more\n", "", summary->waiters - summary->first_waiter_count);
    }
}

void summary_mention_pattern(const char *name, redlock_verdict verdict) {
    if (verdict == REDLOCK_VERDICT_FREE && strpbrk(name, "*?[") != NULL) {
        (void)fflush(stdout);
        say("this is about the one name that is spelt so, and no others: only redlock list takes a "
            "pattern");
    }
}

void summary_print_nodes(redlock_client *client, const redlock_summary *summary) {
    const int width = address_width(client);
    printf("%-*s  %-7s  %9s  %7s\n", width, "NODE", "STATE", "TIME LEFT", "WAITERS");
    for (uint32_t node = 0; node < summary->nodes; node++) {
        const redlock_finding *finding = summary->findings[node];
        const struct detail detail = detail_of(finding);
        char waiters[24] = "-";
        if (finding->state != REDLOCK_KEY_UNKNOWN) {
            (void)snprintf(waiters, sizeof waiters, "%" PRIu64, finding->waiters);
        }
        printf("%-*s  %-7s  %9s  %7s%s%s\n", width, address_of(client, node),
               states[finding->state].word, time_or_dash(finding->ttl_ms).text, waiters,
               detail.text[0] != '\0' ? "  " : "", detail.text);
    }
}
