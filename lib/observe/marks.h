/* Copies the highest fence mark of each bucket from a quorum to some or all nodes.
 *
 * After a node list has changed by one node, a quorum of the new list meets every quorum of the old
 * one. So the new list is all that this needs. After a node has lost its marks, a quorum may be too
 * few: the only other node that has one may be the one that is missing. */
#pragma once

#include "observe/observer.h"

/* False without memory. */
bool marks_copy_begin(struct observers *observers, nodeset targets, bool forgets_lists,
                      redlock_finding_cb on_finding, void *data);

/* Raises `marks` to those in an answer to OP_SURVEY. */
void marks_merge(uint64_t marks[FENCE_BUCKETS], const struct answer *answer);
