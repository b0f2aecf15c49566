/* redlock list: a row for each name, printed as it comes. */
#include <string.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"
#include "commands/commands.h"
#include "commands/summary.h"

struct listing {
    redlock_client *client;
    bool json;
    uint64_t rows;
};

static void on_summary(const redlock_summary *summary, redlock_status result, void *data) {
    struct listing *listing = data;
    if (summary == NULL) {
        end_call(result);
    } else if (listing->json) {
        printf("%s{", listing->rows++ > 0 ? "," : "");
        summary_print_json(listing->client, summary);
        printf("}");
    } else {
        listing->rows++;
        summary_print_row(summary);
    }
}

int list(const struct settings *settings) {
    redlock_client *client = open_client(&settings->client);
    struct listing listing = {client, settings->json, 0};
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
