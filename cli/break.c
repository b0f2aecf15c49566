/* redlock break: takes a name from its holder, or a semaphore's slots from theirs. */
#include <stdlib.h>
#include <string.h>

#include "summary.h"

struct breaking {
    const struct settings *settings;
    redlock_client *client;
    bool is_free;
    uint32_t slot_count;
    uint32_t slots[REDLOCK_SLOTS_MAX];

    /* What the latest break has found. */
    redlock_summary found;
    char owner[REDLOCK_OWNER_MAX + 1];
};

static void on_slot(const redlock_summary *summary, redlock_status result, void *data) {
    struct breaking *breaking = data;
    const char *owner = breaking->settings->lock.owner;
    const size_t length = strlen(breaking->settings->operands[0]);
    if (summary == NULL) {
        end_call(result);
    } else if (summary->name_length == length) {
        breaking->is_free = summary->verdict == REDLOCK_VERDICT_FREE;
    } else if (summary->slots != 0 && summary->name_length > length &&
               breaking->slot_count < REDLOCK_SLOTS_MAX) {
        char number[8];
        (void)snprintf(number, sizeof number, "%.*s", (int)(summary->name_length - length - 1),
                       summary->name + length + 1);
        /* If no slot is that owner's, the one that is kept shows whose it is. */
        const bool is_wanted = owner == NULL || strcmp(owner, summary->owner) == 0;
        breaking->slots[breaking->slot_count] = (uint32_t)strtoul(number, NULL, 10);
        breaking->slot_count += is_wanted;
        breaking->found.slots = summary->slots;
    }
}

static void on_broken(const redlock_summary *summary, redlock_status result, void *data) {
    struct breaking *breaking = data;
    if (summary == NULL) {
        end_call(result);
        return;
    }
    breaking->found = *summary;
    breaking->found.owner = breaking->owner;
    (void)snprintf(breaking->owner, sizeof breaking->owner, "%s", summary->owner);
}

static void print_success(const redlock_summary *found, bool is_forced) {
    const struct duration_text left = duration_text(found->ttl_ms);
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
        if (found->ttl_ms == 0) {
            puts("; the name is free");
        } else {
            printf("; the name frees in %s%s\n", left.text,
                   found->readers > 0 ? "" : ", or sooner if the holder lets go");
        }
    }
}

static int break_one(struct breaking *breaking, const char *name) {
    const struct settings *settings = breaking->settings;
    const redlock_summary *found = &breaking->found;
    const redlock_break_options *options =
        REDLOCK_BREAK_OPTIONS(.owner = settings->lock.owner, .force = settings->force);
    const redlock_status result = await_call(
        breaking->client, redlock_break(breaking->client, name, options, on_broken, breaking));
    if (result != REDLOCK_OK && result != REDLOCK_BUSY) {
        say("%s", result == REDLOCK_NO_QUORUM ? "no quorum: nothing was broken"
                                              : "too few nodes took the break, so the holder may "
                                                "go on; see redlock status, and try again");
        return exit_status_of(result);
    }
    print_name(name, strlen(name));
    printf(": ");
    if (result == REDLOCK_OK) {
        print_success(found, settings->force);
    } else if (found->verdict == REDLOCK_VERDICT_BLOCKED) {
        puts("not broken: its keys never expire, or are not locks; see redlock status and redlock "
             "sweep");
    } else {
        printf("not broken: it has another owner, ");
        summary_print_holder(found);
        putchar('\n');
    }
    if (result == REDLOCK_OK && settings->force && found->verdict != REDLOCK_VERDICT_FREE &&
        found->verdict != REDLOCK_VERDICT_OFFERED && found->verdict != REDLOCK_VERDICT_RESTING) {
        (void)fflush(stdout);
        say("--force risks two holders at once: one that is alive goes on until its next renewal, "
            "or its "
            "TTL is over. Only a store that checks fences is safe from it");
    }
    return exit_status_of(result);
}

int break_lock(const struct settings *settings) {
    static struct breaking breaking;
    const char *name = settings->operands[0];
    breaking = (struct breaking){.settings = settings, .client = open_client(&settings->client)};
    await_call(breaking.client, redlock_who(breaking.client, name, 0, on_slot, &breaking));
    int exit_status = EX_OK;
    if (!breaking.is_free || breaking.found.slots == 0) {
        exit_status = break_one(&breaking, name);
    } else {
        for (uint32_t i = 0; i == 0 || i < breaking.slot_count; i++) {
            char slot[REDLOCK_NAME_MAX + 16];
            (void)snprintf(slot, sizeof slot, "%s#%u", name, breaking.slots[i]);
            const int each = break_one(&breaking, slot);
            exit_status = exit_status != EX_OK ? exit_status : each;
        }
    }
    close_client(breaking.client);
    return exit_status;
}
