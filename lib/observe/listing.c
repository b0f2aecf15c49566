#include "observe/listing.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "observe/scan.h"
#include "observe/summary.h"

enum { IN_FLIGHT_MAX = 1024 };

struct found {
    struct span name; /* comes first */
    struct found *next;
    struct listing *listing; /* twalk passes no context */
    char bytes[];
};

struct listing {
    struct observers *observers;
    redlock_summary_cb on_summary;
    void *data;
    bool is_of_one_name;
    void *names; /* a tsearch tree, during the scan */
    nodeset unscanned;
    nodeset denying;
    struct found *first; /* of those that are still to be summed up */
    struct found **last;
    struct list order;
    uint32_t in_flight;
    redlock_status result;
};

static int by_bytes(const void *left, const void *right) {
    return span_compare(*(const struct span *)left, *(const struct span *)right);
}

static int by_slot(const void *left, const void *right) {
    const size_t a = ((const struct span *)left)->length;
    const size_t b = ((const struct span *)right)->length;
    return a != b ? (a > b) - (a < b) : by_bytes(left, right);
}

static bool add_name(struct listing *listing, struct span name) {
    int (*const compare)(const void *, const void *) = listing->is_of_one_name ? by_slot : by_bytes;
    if (tfind(&name, &listing->names, compare) != NULL) {
        return true;
    }
    struct found *found = malloc(sizeof *found + name.length);
    if (found != NULL) {
        *found = (struct found){.name = {found->bytes, name.length}, .listing = listing};
        memcpy(found->bytes, name.bytes, name.length);
    }
    if (found == NULL || tsearch(found, &listing->names, compare) == NULL) {
        free(found);
        return false;
    }
    return true;
}

static void on_summed_up(const redlock_summary *summary, redlock_status status, void *data);

static void go_on(struct listing *listing) {
    const bool closing = listing->observers->scheduler->closing;
    while (listing->first != NULL && (listing->in_flight < IN_FLIGHT_MAX || closing)) {
        struct found *found = listing->first;
        listing->first = found->next;
        const struct summary_request request = {.name = found->name,
                                                .order = &listing->order,
                                                .on_summary = on_summed_up,
                                                .data = listing};
        if (!closing && summary_begin(listing->observers, &request)) {
            listing->in_flight++;
        } else {
            listing->result = REDLOCK_NO_MEMORY;
        }
        free(found);
    }
    if (listing->in_flight == 0) {
        listing->on_summary(NULL, closing ? REDLOCK_CLOSED : listing->result, listing->data);
        free(listing);
    }
}

static void on_summed_up(const redlock_summary *summary, redlock_status status, void *data) {
    struct listing *listing = data;
    if (summary == NULL) {
        listing->result = status != REDLOCK_OK ? status : listing->result;
        listing->in_flight--;
        go_on(listing);
    } else if (listing->is_of_one_name || summary->verdict != REDLOCK_VERDICT_FREE) {
        listing->on_summary(summary, REDLOCK_OK, listing->data);
    }
}

static void line_up(const void *entry, VISIT visit, int depth) {
    (void)depth;
    struct found *found = *(struct found *const *)entry;
    if (visit == postorder || visit == leaf) {
        *found->listing->last = found;
        found->listing->last = &found->next;
    }
}

static void keep(void *found) {
    (void)found;
}

static void on_found(const redlock_finding *finding, redlock_status status, void *data) {
    (void)status;
    struct listing *listing = data;
    const struct nodes *nodes = &listing->observers->scheduler->nodes;
    if (finding == NULL) {
        /* A lock that is held has a key on some node of any quorum. */
        const nodeset scanned = nodes->all & ~listing->unscanned;
        if (!listing->is_of_one_name && !is_quorum(nodes, scanned)) {
            listing->result = is_quorum(nodes, scanned | listing->denying) ? REDLOCK_BAD_CONFIG
                                                                           : REDLOCK_NO_QUORUM;
        }
        twalk(listing->names, line_up);
        tdestroy(listing->names, keep);
        go_on(listing);
    } else if (finding->state == REDLOCK_KEY_UNKNOWN) {
        listing->unscanned |= nodeset_of(finding->node);
        listing->denying |= finding->cause == REDLOCK_NODE_DENIED ? nodeset_of(finding->node) : 0;
    } else if (finding->name_length > 0 && finding->name_length <= REDLOCK_NAME_MAX &&
               !add_name(listing, (struct span){finding->name, finding->name_length})) {
        listing->result = REDLOCK_NO_MEMORY;
    }
}

static bool begin(struct listing model, enum scan_kind kind, struct span pattern) {
    struct listing *listing = malloc(sizeof *listing);
    if (listing == NULL) {
        return false;
    }
    *listing = model;
    listing->is_of_one_name = kind == SCAN_SLOTS;
    listing->last = &listing->first;
    list_init(&listing->order);
    if ((listing->is_of_one_name && !add_name(listing, pattern)) ||
        !scan_begin(listing->observers, kind, pattern, 0, on_found, listing)) {
        tdestroy(listing->names, free);
        free(listing);
        return false;
    }
    return true;
}

bool listing_begin(struct observers *observers, struct span pattern, redlock_summary_cb on_summary,
                   void *data) {
    return begin((struct listing){.observers = observers, .on_summary = on_summary, .data = data},
                 SCAN_LIST, pattern);
}

bool listing_begin_name(struct observers *observers, struct span name,
                        redlock_summary_cb on_summary, void *data) {
    return begin((struct listing){.observers = observers, .on_summary = on_summary, .data = data},
                 SCAN_SLOTS, name);
}
