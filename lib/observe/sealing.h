/* Takes one key from its holder, without letting a second one in.
 *
 * The holder's value makes way for a *seal*, which keeps its expiry. The holder cannot renew once
 * the nodes without a seal are fewer than a quorum. But a seal that expires, or a node that is
 * free, lets a late heal bring it back. So later rounds seal free nodes too, and lengthen every
 * seal to the latest expiry that was found, by when the holder's validity is over. A round counts
 * only if it ends while those seals still stand. */
#pragma once

#include "observe/observer.h"

/* The options have been checked. False without memory. */
bool sealing_begin(struct observers *observers, struct span name,
                   const redlock_break_options *options, redlock_summary_cb on_summary, void *data);
