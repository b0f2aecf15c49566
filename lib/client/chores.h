/* What a client that takes locks does for the nodes unasked, and with no word if it fails: it notes
 * its node list, and carries fence marks to a node that has lost them. */
#pragma once

#include "lock/lock.h"
#include "observe/observer.h"

struct chores {
    bool leaves_no_note;
    bool is_noting;
    bool is_carrying;
    nodeset unnoted;       /* have connected since the latest note */
    nodeset with_marks;    /* had some at a handshake */
    nodeset without_marks; /* had none at one, and have not been given all since */
    nodeset emptied;       /* have restarted or been promoted, and have not been given all since */
    nodeset carried_among; /* were usable at the latest copy, or 0 if a node has come since */
    int64_t carry_ns;      /* the second copy is due then, or 0 */
    int64_t note_ns;       /* the next is due then, if there have been grants or renewals since */
    uint64_t noted_activity;
};

/* After a node's handshake or promotion. */
void chores_admit(struct chores *chores, uint32_t node, bool has_marks, bool is_reborn);

/* Starts those that are due. */
void chores_run(struct chores *chores, struct observers *observers, const struct locks *locks,
                int64_t now_ns);
