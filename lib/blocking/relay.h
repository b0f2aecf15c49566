/* Carries an observer's reports from the client's thread to the thread that waits for them. A
 * callback that ran on the client's thread would hold up its renewals. */
#pragma once

#include "blocking/thread.h"

struct relay {
    struct call call; /* comes first; its `run` passes the relay to one of the callbacks below */
    redlock_finding_cb on_finding; /* the caller's own: at most one of these three */
    redlock_summary_cb on_summary;
    redlock_advice_cb on_advice;
    void *data;
    struct report *first; /* of those that the caller has yet to get */
    struct report *last;
    bool has_lost_some;

    /* For a call that has a timeout, and else NULL. It is run then, to make the call finish. */
    redlock_status (*give_up)(struct call *call);
    uint64_t timeout_ms;
};

void relay_finding(const redlock_finding *finding, redlock_status status, void *relay);
void relay_summary(const redlock_summary *summary, redlock_status status, void *relay);
void relay_advice(const redlock_advice *advice, redlock_status status, void *relay);

/* Makes the call, and passes its reports on until it has finished. */
redlock_status relay_run(struct relay *relay);
