/* redlock watch: a line for the present holder, and one for each change, until it is ended. */
#include <string.h>
#include <time.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"
#include "client/login.h"
#include "commands/commands.h"
#include "commands/summary.h"

struct watching {
    redlock_client *client;
    bool json;
    uint32_t slots; /* of the semaphore that it watches, or 0 */
    const char *name;
    bool has_printed;
};

static void on_summary(const redlock_summary *summary, redlock_status result, void *data) {
    (void)result;
    struct watching *watching = data;
    if (summary == NULL) {
        return;
    }
    char now[32];
    (void)strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    if (watching->json) {
        printf("{\"time\":\"%s\",", now);
        summary_print_json(watching->client, summary);
        printf("}");
    } else {
        printf("%s  ", now);
        print_name(summary->name, summary->name_length);
        printf(": %s", redlock_verdict_name(summary->verdict));
        if (summary->owner[0] != '\0' || summary->readers > 0) {
            printf(": ");
            summary_print_holder(summary);
        }
    }
    if (putchar('\n') == EOF || fflush(stdout) != 0) {
        end_call(REDLOCK_CLOSED);
    } else if (summary->verdict == REDLOCK_VERDICT_NO_QUORUM && !watching->json) {
        explain_outage(watching->client);
    } else if (!watching->has_printed && watching->slots == 0) {
        summary_mention_pattern(watching->name, summary->verdict);
    }
    watching->has_printed |= summary->verdict != REDLOCK_VERDICT_NO_QUORUM;
}

static void on_slot(const redlock_summary *summary, redlock_status result, void *data) {
    struct watching *watching = data;
    if (summary == NULL) {
        end_call(result);
    } else if (summary->slots > watching->slots && summary->slots <= REDLOCK_SLOTS_MAX &&
               summary->name_length > strlen(watching->name)) {
        watching->slots = summary->slots;
    }
}

int watch(const struct settings *settings) {
    redlock_client *client = open_client(&settings->client);
    struct watching watching = {client, settings->json, settings->lock.slots, settings->operands[0],
                                false};
    login_follow(client, settings);
    if (watching.slots == 0) {
        await_call(client, redlock_who(client, watching.name, 0, on_slot, &watching));
    }
    if (watching.slots == 0) {
        check_call(client,
                   redlock_watch_holder(client, watching.name, 0, on_summary, &watching, NULL));
    }
    for (uint32_t slot = 0; slot < watching.slots; slot++) {
        char name[REDLOCK_NAME_MAX + 16];
        (void)snprintf(name, sizeof name, "%s#%u", watching.name, slot);
        check_call(client, redlock_watch_holder(client, name, 0, on_summary, &watching, NULL));
    }
    await_call(client, REDLOCK_OK);
    login_stop();
    close_client(client);
    return EX_IOERR;
}
