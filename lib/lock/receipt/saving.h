/* Extends a lock that has no handle, and gives a new receipt for it. A detach does the same to the
 * token that was held.
 *
 * A first round only finds the lock, so that an extension which cannot succeed prolongs nothing.
 * Each node that has the lock gets the receipt's next token, so this can be repeated after any
 * failure. A node that lacks the lock gets a new token, which becomes the next one of the new
 * receipt. No token is ever set on a node twice, not even by a command that lands late. So a node
 * that has confirmed a token, and still has it, has had the lock all along. */
#pragma once

#include "lock/receipt/receipt.h"

struct saving_request {
    struct locks *locks;
    const struct keyspace *keyspace;
    const struct receipt *receipt;
    uint32_t ttl_ms;
    int64_t now_ns;
    int64_t valid_until_ns; /* of the lock that is detached, or else 0 */
    nodeset carried;        /* the backers of that lock, as for a renewal */
    redlock_receipt_cb on_receipt;
    void *data;
    nodeset *named; /* unless NULL, it gets the nodes of the new receipt before the callback */
};

/* False without memory. */
bool saving_begin(const struct saving_request *request);
