/* redlock watch: a line for the present holder, and one for each change, until it is ended. */
#include <time.h>

#include "summary.h"

struct watching {
    redlock_client *client;
    bool json;
};

static void on_summary(const redlock_summary *summary, redlock_status result, void *data) {
    (void)result;
    const struct watching *watching = data;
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
    }
}

int watch(const struct settings *settings) {
    struct watching watching = {open_client(&settings->client), settings->json};
    await_call(watching.client, redlock_watch(watching.client, settings->operands[0], 0, on_summary,
                                              &watching, NULL));
    close_client(watching.client);
    return EX_IOERR;
}
