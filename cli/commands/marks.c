/* redlock copy-marks: gives every node the highest fence marks. */
#include <stdio.h>

#include "base/exits.h"
#include "client/calls.h"
#include "commands/commands.h"

struct tally {
    redlock_client *client;
    uint32_t failed;
};

static void on_finding(const redlock_finding *finding, redlock_status result, void *data) {
    struct tally *tally = data;
    if (finding == NULL) {
        end_call(result);
        return;
    }
    tally->failed++;
    say("%s is left out: %s: %s", node_stats(tally->client, finding->node).address,
        redlock_cause_name(finding->cause), finding->detail);
}

int copy_marks(const struct settings *settings) {
    struct tally tally = {.client = open_client(&settings->client)};
    const redlock_status result = await_call(
        tally.client,
        redlock_copy_marks(tally.client, settings->forgets_lists ? REDLOCK_FORGET_NODE_LISTS : 0,
                           on_finding, &tally));
    const uint32_t count = node_count(tally.client);
    if (result != REDLOCK_NO_QUORUM) {
        printf("%u of %u nodes have the fence marks\n", count - tally.failed, count);
    } else {
        say("no quorum: the fence marks were not copied");
    }
    close_client(tally.client);
    return exit_status_of(result);
}
