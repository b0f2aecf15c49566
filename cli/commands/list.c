/* redlock list: a row for each name, printed as it comes unless it has to be sorted. */
#include <string.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"
#include "commands/commands.h"
#include "commands/summary.h"

struct listing {
    redlock_client *client;
    const struct settings *settings;
    uint64_t rows;
    struct kept {
        redlock_summary *summary;
        size_t place; /* in the order of the names */
    } * kept;
    size_t kept_count;
};

static void print_row(struct listing *listing, const redlock_summary *summary) {
    if (listing->settings->json) {
        printf("%s{", listing->rows > 0 ? "," : "");
        summary_print_json(listing->client, summary);
        printf("}");
    } else {
        summary_print_row(summary);
    }
    listing->rows++;
}

static void keep(struct listing *listing, const redlock_summary *summary) {
    listing->kept =
        or_exit(reallocarray(listing->kept, listing->kept_count + 1, sizeof(struct kept)));
    listing->kept[listing->kept_count] =
        (struct kept){or_exit(redlock_summary_copy(summary)), listing->kept_count};
    listing->kept_count++;
}

static int compare_waiters(const void *left, const void *right) {
    const struct kept *a = left;
    const struct kept *b = right;
    if (a->summary->waiters != b->summary->waiters) {
        return a->summary->waiters > b->summary->waiters ? -1 : 1;
    }
    return a->place < b->place ? -1 : 1;
}

static void print_kept(struct listing *listing) {
    if (listing->kept_count > 0) {
        qsort(listing->kept, listing->kept_count, sizeof(struct kept), compare_waiters);
    }
    for (size_t i = 0; i < listing->kept_count; i++) {
        print_row(listing, listing->kept[i].summary);
        free(listing->kept[i].summary);
    }
    free(listing->kept);
}

static void on_summary(const redlock_summary *summary, redlock_status result, void *data) {
    struct listing *listing = data;
    if (summary == NULL) {
        print_kept(listing);
        end_call(result);
    } else if (listing->settings->sorts_by_waiters) {
        keep(listing, summary);
    } else {
        print_row(listing, summary);
    }
}

int list(const struct settings *settings) {
    redlock_client *client = open_client(&settings->client);
    struct listing listing = {.client = client, .settings = settings};
    check_call(client, redlock_list(client, settings->operands[0], on_summary, &listing));
    if (settings->json) {
        printf("{\"locks\":[");
    } else {
        summary_print_heading();
    }
    const redlock_status result = await_call(client, REDLOCK_OK);
    if (settings->json) {
        printf("],\"complete\":%s}\n", result == REDLOCK_OK ? "true" : "false");
    }
    if (result != REDLOCK_OK) {
        explain_outage(client);
        say("names may be missing: %s", result == REDLOCK_BAD_CONFIG
                                            ? "the nodes deny SCAN; grant +scan and +strlen"
                                            : redlock_status_name(result));
    } else if (listing.rows == 0 && !settings->json && settings->operand_count > 0 &&
               strpbrk(settings->operands[0], "*?[") == NULL) {
        (void)fflush(stdout);
        say("a pattern matches whole names; add * to match those that start with it");
    }
    close_client(client);
    return exit_status_of(result);
}
