/* A summary that outlasts its callback. */
#include <stdlib.h>
#include <string.h>

#include <redlock/redlock.h>

struct copy {
    redlock_summary summary; /* comes first */
    const redlock_finding *finding_pointers[REDLOCK_NODES_MAX];
    const redlock_waiter *waiter_pointers[REDLOCK_FIRST_WAITERS_MAX];
    redlock_waiter waiters[REDLOCK_FIRST_WAITERS_MAX];
    redlock_finding findings[]; /* and then the text */
};

static const char *keep(char **room, const char *bytes, size_t length) {
    char *kept = *room;
    *room = mempcpy(kept, bytes, length);
    return kept;
}

static const char *keep_string(char **room, const char *string) {
    return keep(room, string, strlen(string) + 1);
}

redlock_summary *redlock_summary_copy(const redlock_summary *summary) {
    size_t size = sizeof(struct copy) + summary->name_length + strlen(summary->owner) + 1;
    for (uint32_t node = 0; node < summary->nodes; node++) {
        size += sizeof(redlock_finding) + strlen(summary->findings[node]->detail) + 1;
    }
    for (uint32_t i = 0; i < summary->first_waiter_count; i++) {
        size += strlen(summary->first_waiters[i]->owner) + 1;
    }
    struct copy *copy = malloc(size);
    if (copy == NULL) {
        return NULL;
    }
    char *room = (char *)(copy->findings + summary->nodes);
    copy->summary = *summary;
    copy->summary.name = keep(&room, summary->name, summary->name_length);
    copy->summary.owner = keep_string(&room, summary->owner);
    copy->summary.findings = copy->finding_pointers;
    copy->summary.first_waiters = copy->waiter_pointers;
    for (uint32_t node = 0; node < summary->nodes; node++) {
        copy->findings[node] = *summary->findings[node];
        copy->findings[node].name = copy->summary.name;
        copy->findings[node].detail = keep_string(&room, summary->findings[node]->detail);
        copy->finding_pointers[node] = &copy->findings[node];
    }
    for (uint32_t i = 0; i < summary->first_waiter_count; i++) {
        copy->waiters[i] = *summary->first_waiters[i];
        copy->waiters[i].owner = keep_string(&room, summary->first_waiters[i]->owner);
        copy->waiter_pointers[i] = &copy->waiters[i];
    }
    return &copy->summary;
}
