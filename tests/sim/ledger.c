#include "ledger.h"

#include <hiredis.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The first and the last share a fence mark. */
const char *const lock_names[NAMES] = {"k0", "k1", "k350"};

/* What one node did with one token. Only a node that was old enough gets times and marks. */
struct account {
    bool tried;
    bool released;
    bool excused;
    int64_t granted_until_ns;
    int64_t extended_until_ns;
    uint64_t mark_before; /* its grant */
    uint64_t mark_after;  /* its grant, or a raise while the token stood */
};

struct record {
    char token[TOKEN_LENGTH + 1];
    uint32_t name;
    uint64_t fence_floor; /* the highest that had been given out when it first reached a node */
    uint64_t fence;
    struct account accounts[WORLD_NODES_MAX];
};

static void require(bool holds, uint32_t node, const char *problem) {
    if (!holds) {
        char line[200];
        struct text text = TEXT_IN(line);
        text_add(&text, "on n%u, %s", node, problem);
        world_failed(line);
    }
}

static int compare_tokens(const void *left, const void *right) {
    return strcmp(left, right);
}

static struct record *find_record(const struct ledger *ledger, const char *token) {
    struct record *const *found = tfind(token, &ledger->records, compare_tokens);
    return found == NULL ? NULL : *found;
}

static struct record *open_record(struct ledger *ledger, const char *token, uint32_t name) {
    struct record *record = find_record(ledger, token);
    if (record == NULL) {
        record = calloc(1, sizeof *record);
        if (record == NULL) {
            world_failed("out of memory");
        }
        memcpy(record->token, token, TOKEN_LENGTH);
        record->name = name;
        record->fence_floor = ledger->highest_fence[name];
        tsearch(record, &ledger->records, compare_tokens);
    }
    return record;
}

void ledger_open(struct ledger *ledger, struct world *world, uint32_t name_count) {
    ledger->world = world;
    ledger->name_count = name_count;
    for (uint32_t node = 0; node < world->node_count; node++) {
        for (uint32_t name = 0; name < name_count && name < NAMES; name++) {
            ledger->standings[node][name] = (struct standing){
                node_look(world, node, lock_names[name]), world->nodes[node].booted_ns, NULL};
        }
    }
}

void ledger_destroy(struct ledger *ledger) {
    tdestroy(ledger->records, free);
}

static struct standing *standing_of(struct ledger *ledger, uint32_t node, uint32_t name) {
    struct standing *standing = &ledger->standings[node][name];
    const int64_t booted_ns = ledger->world->nodes[node].booted_ns;
    if (standing->booted_ns != booted_ns) {
        *standing = (struct standing){.booted_ns = booted_ns};
    }
    if (standing->token != NULL && node_clock_ms(ledger->world, node) > standing->sight.last_ms) {
        standing->token = NULL;
    }
    return standing;
}

void ledger_expire(struct ledger *ledger, uint32_t node, uint32_t name) {
    NODE_RUN(ledger->world, node, "DEL", lock_names[name]);
    standing_of(ledger, node, name)->token = NULL;
}

static bool deed_is(const struct deed *deed, const char *what) {
    return strcmp(deed->what, what) == 0;
}

/* In every command, a token follows its key. */
static struct record *record_at(struct ledger *ledger, const struct deed *deed, size_t at,
                                uint32_t name) {
    const bool found = deed->arguments[at + 1]->len == TOKEN_LENGTH &&
                       strcmp(deed->arguments[at]->str, lock_names[name]) == 0;
    return found ? open_record(ledger, deed->arguments[at + 1]->str, name) : NULL;
}

static void note_item(struct ledger *ledger, const struct deed *deed, struct record *record,
                      const struct standing *before, const struct sight *after) {
    const struct world *world = ledger->world;
    const uint32_t node = deed->wire->node;
    struct account *account = &record->accounts[node];
    const bool stood = before->token == record;
    const bool stands = strcmp(after->value, record->token) == 0;
    const bool votes = stands && deed->wire->sent_ns - world->nodes[node].booted_ns >=
                                     ledger->guard_ns[record->name];
    const int64_t until_ns = node_end_of_ms(world, node, after->last_ms);
    if (stands && !stood) {
        account->excused = account->released && !deed->wire->open;
    }

    if (deed_is(deed, "set") || deed_is(deed, "fenced") || deed_is(deed, "claim")) {
        require(!account->tried, node, "a token was used for a second attempt");
        account->tried = true;
        if (votes && !stood) {
            account->granted_until_ns = until_ns;
            account->mark_before = before->sight.mark;
            account->mark_after = after->mark;
        }
    } else if (deed_is(deed, "raise") && votes && stood) {
        account->mark_after = after->mark;
    } else if (deed_is(deed, "extend") && votes && stood) {
        account->extended_until_ns = later(account->extended_until_ns, until_ns);
    } else if (deed_is(deed, "heal")) {
        require(after->mark >= record->fence, node, "a heal left the mark below its fence");
    } else if (deed_is(deed, "release")) {
        require(!stands, node, "a release left its token");
        account->released = true;
    }
}

static void record_name(struct ledger *ledger, const struct deed *deed, uint32_t name) {
    const uint32_t node = deed->wire->node;
    struct standing *standing = standing_of(ledger, node, name);
    const struct sight after = node_look(ledger->world, node, lock_names[name]);
    bool released = false;
    for (size_t at = 0; at + 1 < deed->argument_count; at++) {
        struct record *record = record_at(ledger, deed, at, name);
        if (record != NULL) {
            note_item(ledger, deed, record, standing, &after);
            released |= record == standing->token && deed_is(deed, "release");
        }
    }
    require(after.mark >= standing->sight.mark, node, "a fence mark fell");
    if (standing->token != NULL && !released) {
        require(strcmp(after.value, standing->token->token) == 0, node,
                "a token was removed, and not by its own release");
        require(after.last_ms >= standing->sight.last_ms, node, "a token's life was shortened");
    }
    standing->sight = after;
    standing->token = find_record(ledger, after.value);
}

void ledger_record(struct ledger *ledger, const struct deed *deed) {
    for (uint32_t name = 0; name < ledger->name_count && name < NAMES; name++) {
        record_name(ledger, deed, name);
    }
}

static uint32_t quorum_of(const struct ledger *ledger) {
    return ledger->world->node_count / 2 + 1;
}

static int latest_first(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left;
    const int64_t b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

int64_t ledger_backed_until_ns(struct ledger *ledger, const char *token, bool extended) {
    const struct record *record = find_record(ledger, token);
    int64_t until_ns[WORLD_NODES_MAX] = {0};
    for (uint32_t node = 0; record != NULL && node < WORLD_NODES_MAX; node++) {
        const struct account *account = &record->accounts[node];
        until_ns[node] = extended ? account->extended_until_ns : account->granted_until_ns;
    }
    qsort(until_ns, WORLD_NODES_MAX, sizeof until_ns[0], latest_first);
    return until_ns[quorum_of(ledger) - 1];
}

void ledger_check_fence(struct ledger *ledger, const char *token, uint64_t fence) {
    struct record *record = find_record(ledger, token);
    uint32_t backers = 0;
    for (uint32_t node = 0; record != NULL && node < WORLD_NODES_MAX; node++) {
        const struct account *account = &record->accounts[node];
        backers += account->granted_until_ns != 0 && account->mark_before < fence &&
                   account->mark_after >= fence;
    }
    if (record == NULL || backers < quorum_of(ledger)) {
        world_failed("a fence is not backed by a quorum of marks");
    }

    /* This much holds even where keys expire early, and two holders overlap. */
    const uint32_t name = record->name;
    if (fence <= record->fence_floor) {
        world_failed("a fence is not above one that was given out before its attempt");
    }
    for (size_t i = 0; i < LEDGER_FENCES; i++) {
        if (ledger->fences[name][i] == fence) {
            world_failed("a fence was given out twice");
        }
    }
    record->fence = ledger->fences[name][ledger->fence_count[name]++ % LEDGER_FENCES] = fence;
    ledger->highest_fence[name] =
        fence > ledger->highest_fence[name] ? fence : ledger->highest_fence[name];
}

const char *ledger_token_on(struct ledger *ledger, uint32_t node, uint32_t name) {
    const struct record *record = standing_of(ledger, node, name)->token;
    return record != NULL && !record->accounts[node].excused ? record->token : NULL;
}
