/* redlock break: takes a name from its holder, or a semaphore's slots from theirs. */
#include <string.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"
#include "commands/commands.h"
#include "commands/summary.h"

/* Only the next summary, or the result, says how the break of the latest one has gone. */
struct breaking {
    bool is_forced;
    bool has_deleted;
    redlock_summary found; /* with no name until there is one */
    char name[REDLOCK_NAME_MAX + 16];
    char owner[REDLOCK_OWNER_MAX + 1];
};

static void print_success(const redlock_summary *found, bool is_forced) {
    const struct duration_text left = duration_text(found->free_in_ms);
    if (found->verdict == REDLOCK_VERDICT_FREE || found->verdict == REDLOCK_VERDICT_OFFERED) {
        puts("already free");
    } else if (found->verdict == REDLOCK_VERDICT_CONTENDED) {
        printf(is_forced ? "nobody held it, and its stale keys are deleted\n"
                         : "nobody holds it; keys that are left on the nodes expire in %s\n",
               left.text);
    } else {
        printf("%s ", found->verdict == REDLOCK_VERDICT_RESTING ? "ended the minimum hold of"
                      : is_forced                               ? "deleted the lock of"
                                                                : "broke the lock of");
        summary_print_holder(found);
        if (found->free_in_ms == 0) {
            puts("; the name is free");
        } else {
            printf("; the name frees in %s%s\n", left.text,
                   found->readers > 0 ? "" : ", or sooner if the holder lets go");
        }
    }
}

static void print_outcome(struct breaking *breaking, redlock_status result) {
    const redlock_summary *found = &breaking->found;
    if (found->name == NULL || (result != REDLOCK_OK && result != REDLOCK_BUSY)) {
        return;
    }
    print_name(found->name, found->name_length);
    printf(": ");
    if (result == REDLOCK_OK) {
        print_success(found, breaking->is_forced);
        breaking->has_deleted |= breaking->is_forced && found->verdict != REDLOCK_VERDICT_FREE &&
                                 found->verdict != REDLOCK_VERDICT_OFFERED &&
                                 found->verdict != REDLOCK_VERDICT_RESTING;
    } else if (found->verdict == REDLOCK_VERDICT_BLOCKED) {
        puts("not broken: its keys never expire, or are not locks; see redlock status and redlock "
             "sweep");
    } else {
        printf("not broken: %s, ",
               found->readers > 1 ? "readers are broken all together" : "it has another owner");
        summary_print_holder(found);
        putchar('\n');
    }
}

static void on_summary(const redlock_summary *summary, redlock_status result, void *data) {
    struct breaking *breaking = data;
    print_outcome(breaking, result);
    if (summary == NULL) {
        end_call(result);
        return;
    }
    breaking->found = *summary;
    breaking->found.name = memcpy(breaking->name, summary->name, summary->name_length);
    breaking->found.owner = breaking->owner;
    (void)snprintf(breaking->owner, sizeof breaking->owner, "%s", summary->owner);
}

int break_lock(const struct settings *settings) {
    struct breaking breaking = {.is_forced = settings->force};
    redlock_client *client = open_client(&settings->client);
    const redlock_break_options *options =
        REDLOCK_BREAK_OPTIONS(.owner = settings->lock.owner, .force = settings->force);
    const redlock_status result = await_call(
        client, redlock_break(client, settings->operands[0], options, on_summary, &breaking));
    (void)fflush(stdout);
    if (result == REDLOCK_OK) {
        summary_mention_pattern(settings->operands[0], breaking.found.verdict);
    }
    if (breaking.has_deleted) {
        say("--force risks two holders at once: one that is alive goes on until its next renewal, "
            "or its "
            "TTL is over. Only a store that checks fences is safe from it");
    }
    if (result != REDLOCK_OK && result != REDLOCK_BUSY) {
        explain_outage(client);
        say("%s: the holder may go on; see redlock status, and try again",
            result == REDLOCK_UNCONFIRMED ? "too few nodes took the break"
                                          : redlock_status_name(result));
    }
    close_client(client);
    return exit_status_of(result);
}
