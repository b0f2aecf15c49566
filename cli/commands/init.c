/* redlock init: lets nodes that have never granted a lock do so at once. */
#include <stdio.h>

#include "base/exits.h"
#include "client/calls.h"
#include "client/initialising.h"
#include "commands/commands.h"

int init(const struct settings *settings) {
    redlock_client *client = open_client(&settings->client);
    const redlock_status result = initialise_nodes(client, 0);
    if (result == REDLOCK_OK) {
        printf("%u of %u nodes are ready\n", node_count(client), node_count(client));
    } else if (result == REDLOCK_BUSY) {
        say("these nodes have been in use, so nothing was changed: a lock that they have forgotten "
            "may still be held. Waiting out the restart guard is the answer, and clients do that "
            "by themselves");
    } else {
        say("%s", result == REDLOCK_NO_QUORUM ? "every node must take part, and not all did"
                                              : redlock_status_name(result));
    }
    close_client(client);
    return exit_status_of(result);
}
