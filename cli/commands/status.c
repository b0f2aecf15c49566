/* redlock status: one name, as each node sees it, and its slots if it is a semaphore. */
#include <inttypes.h>
#include <string.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"
#include "commands/commands.h"
#include "commands/summary.h"

struct report {
    const struct settings *settings;
    redlock_client *client;
    uint32_t slots_taken;
    uint64_t soonest_ms; /* until one of those is free */

    /* The name's own summary comes first, and is printed last. */
    redlock_summary summary;
    char owner[REDLOCK_OWNER_MAX + 1];
    redlock_finding findings[REDLOCK_NODES_MAX];
    const redlock_finding *pointers[REDLOCK_NODES_MAX];
    char details[REDLOCK_NODES_MAX][256];
};

static void keep(struct report *report, const redlock_summary *summary) {
    report->summary = *summary;
    report->summary.name = report->settings->operands[0];
    report->summary.owner = report->owner;
    report->summary.findings = report->pointers;
    (void)snprintf(report->owner, sizeof report->owner, "%s", summary->owner);
    for (uint32_t node = 0; node < summary->nodes; node++) {
        report->findings[node] = *summary->findings[node];
        report->findings[node].detail = report->details[node];
        report->pointers[node] = &report->findings[node];
        (void)snprintf(report->details[node], sizeof report->details[0], "%s",
                       summary->findings[node]->detail);
    }
}

static void print_slot(struct report *report, const redlock_summary *slot) {
    redlock_summary *whole = &report->summary;
    whole->slots = slot->slots > whole->slots ? slot->slots : whole->slots;
    whole->waiters = slot->waiters > whole->waiters ? slot->waiters : whole->waiters;
    if (report->settings->json) {
        printf("%s{", report->slots_taken == 0 ? "{\"taken_slots\":[" : ",");
        summary_print_json(report->client, slot);
        printf("}");
    } else {
        if (report->slots_taken == 0) {
            summary_print_heading();
        }
        summary_print_row(slot);
    }
    report->soonest_ms = report->slots_taken == 0 || slot->free_in_ms < report->soonest_ms
                             ? slot->free_in_ms
                             : report->soonest_ms;
    report->slots_taken++;
}

static void on_summary(const redlock_summary *summary, redlock_status result, void *data) {
    struct report *report = data;
    if (summary == NULL) {
        end_call(result);
    } else if (report->summary.nodes == 0) {
        keep(report, summary);
    } else if (summary->slots != 0) {
        print_slot(report, summary);
    }
}

static void print_text(const struct report *report, bool is_semaphore) {
    const redlock_summary *summary = &report->summary;
    if (!is_semaphore) {
        summary_print_nodes(report->client, summary);
    }
    if (summary->owner[0] != '\0' || summary->readers > 0) {
        printf("owner: ");
        summary_print_holder(summary);
        putchar('\n');
    }
    if (report->slots_taken > 0) {
        printf("semaphore: %" PRIu32 " of %" PRIu32 " slots are taken\n", report->slots_taken,
               summary->slots);
    }
    print_name(summary->name, summary->name_length);
    printf(": %s\n", redlock_verdict_name(summary->verdict));
}

int status(const struct settings *settings) {
    static struct report report;
    redlock_client *client = open_client(&settings->client);
    report = (struct report){.settings = settings, .client = client};
    const redlock_status result =
        await_call(client, redlock_who(client, settings->operands[0], 0, on_summary, &report));
    const bool is_semaphore =
        report.slots_taken > 0 && report.summary.verdict == REDLOCK_VERDICT_FREE;
    if (is_semaphore) {
        report.summary.verdict = REDLOCK_VERDICT_HELD;
        report.summary.free_in_ms =
            report.slots_taken >= report.summary.slots ? report.soonest_ms : 0;
    }
    if (report.summary.nodes == 0) {
        say("%s", redlock_status_name(result));
    } else if (settings->json) {
        printf("%s", report.slots_taken > 0 ? "]," : "{");
        summary_print_json(client, &report.summary);
        puts("}");
    } else {
        print_text(&report, is_semaphore);
    }
    if (result == REDLOCK_OK) {
        summary_mention_pattern(settings->operands[0], report.summary.verdict);
    }
    close_client(client);
    return exit_status_of(result);
}
