#include "quorum/lists.h"

#include <inttypes.h>

/* Long enough to find a job that runs once a day. */
static const int64_t recent_ns = INT64_C(25) * 3600 * NS_PER_S;

struct rival_list {
    struct list_note note;
    int64_t noted_ns;
    int64_t common; /* nodes that it shares with ours */
};

uint32_t lists_digest(const struct nodes *nodes) {
    uint32_t digest = 0;
    FOR_EACH_NODE (node, nodes->all) {
        /* Squared, or lists of consecutive ports would often have the same sum. */
        const uint64_t hash = fnv_hash(span_of(nodes->at[node].label));
        digest += (uint32_t)(hash * hash >> 16);
    }
    return digest;
}

const struct list_note *lists_note_on(const struct nodes *nodes, uint32_t node, uint32_t digest) {
    const struct notes *notes = &nodes->at[node].notes;
    for (const struct list_note *note = notes->lists; note < notes->lists + notes->count; note++) {
        if (note->digest == digest) {
            return note;
        }
    }
    return NULL;
}

/* A node that we cannot use is in no quorum of ours, so it may as well be in common. To be certain
 * of a rival, so is one that may have lost the note, or not have been reached by it. */
static int64_t count_common(const struct nodes *nodes, const struct rival_list *rival,
                            bool is_certain) {
    int64_t common = is_certain ? rival->note.size - rival->note.confirmed : 0;
    FOR_EACH_NODE (node, nodes->all) {
        const struct node *entry = &nodes->at[node];
        const bool may_lack_it = birth_latest(&entry->birth).ns > rival->noted_ns ||
                                 entry->notes.asked_ns < rival->noted_ns;
        common += lists_note_on(nodes, node, rival->note.digest) != NULL ||
                  !nodeset_has(nodes->usable, node) || (is_certain && may_lack_it);
    }
    return earlier(common, earlier(rival->note.size, nodes->count));
}

/* Each list takes all of its own nodes, and the rest of its quorum from those in common. */
static bool quorums_may_miss(int64_t our_size, int64_t their_size, int64_t common) {
    const int64_t we_need = our_size / 2 + 1 - (our_size - common);
    const int64_t they_need = their_size / 2 + 1 - (their_size - common);
    return later(we_need, 0) + later(they_need, 0) <= common;
}

static bool find_rival(const struct nodes *nodes, int64_t now_ns, bool is_certain,
                       struct rival_list *rival) {
    const uint32_t ours = lists_digest(nodes);
    FOR_EACH_NODE (node, nodes->usable) {
        const struct notes *notes = &nodes->at[node].notes;
        for (const struct list_note *note = notes->lists; note < notes->lists + notes->count;
             note++) {
            const int64_t age_ms = later(notes->clock_ms - note->noted_ms, 0);
            *rival = (struct rival_list){*note, notes->heard_ns - ms_to_ns((uint64_t)age_ms), 0};
            if (note->digest == ours || note->noted_ms == 0 ||
                rival->noted_ns < now_ns - recent_ns || (is_certain && note->confirmed == 0)) {
                continue;
            }
            rival->common = count_common(nodes, rival, is_certain);
            if (quorums_may_miss(nodes->count, note->size, rival->common)) {
                return true;
            }
        }
    }
    return false;
}

void lists_judge(struct nodes *nodes, int64_t now_ns) {
    struct rival_list rival;
    bool has_all_notes = nodes->usable == nodes->all;
    FOR_EACH_NODE (node, nodes->all) {
        has_all_notes &= nodes->at[node].born_ns < now_ns - YOUNG_NS;
    }
    nodes->may_have_rival = find_rival(nodes, now_ns, false, &rival);
    nodes->has_rival = (nodes->may_have_rival && find_rival(nodes, now_ns, true, &rival)) ||
                       (nodes->has_rival && !has_all_notes);
}

bool lists_describe_rival(const struct nodes *nodes, int64_t now_ns, struct text *text) {
    struct rival_list rival;
    if (!find_rival(nodes, now_ns, true, &rival)) {
        return false;
    }
    text_add(text,
             "%" PRId64 " s ago a client took locks with a list of %" PRIu32 " nodes, of which at "
             "most %" PRId64 " are in this list: the two exclude each other only while the nodes "
             "in common answer. Give all clients one list, and then run redlock copy-marks "
             "--forget-lists",
             later(now_ns - rival.noted_ns, 0) / NS_PER_S, rival.note.size, rival.common);
    return true;
}
