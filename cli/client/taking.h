/* Takes the lock that the settings name, and tells the user why that takes time or fails. */
#pragma once

#include <uv.h>

#include "client/prospects.h"
#include "settings/settings.h"

struct taking {
    const struct settings *settings;
    /* Gets ACQUIRED and the events after it, with the taking for its data. */
    redlock_event_cb on_event;
    /* Or else this is called, when the reason has been given. The lock is still to be released. */
    void (*on_failed)(struct taking *taking, int exit_status);

    redlock_client *client;
    redlock_lock *lock;
    uv_timer_t ticker;
    uint64_t asked_ms;
    redlock_status explained; /* the latest reason given for the wait */
    uint64_t retry_ms;        /* when a guard that it sits out will be over, or 0 */
    struct prospects prospects;
    bool has_sat_out;
    bool has_met_itself;
};

/* With the first three fields set. It opens the client, and exits if the call is refused. The
 * caller ends with login_stop, and closes the client. */
void taking_begin(struct taking *taking);

/* No callback comes afterwards but the lock's events. */
void taking_end(struct taking *taking);
