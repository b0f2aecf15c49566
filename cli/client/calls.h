/* A client on the default loop, for a command that makes one call at a time. */
#pragma once

#include <redlock/redlock.h>

/* From now on, a call that is refused is reported in JSON too. */
void report_errors_as_json(void);

/* If it fails, it says why and exits. */
redlock_client *open_client(const redlock_client_options *options);

/* If the call was refused, this says why and exits. */
void check_call(redlock_client *client, redlock_status started);

/* The same, and then runs the loop until a callback of what was `started` gives end_call the
 * result. */
redlock_status await_call(redlock_client *client, redlock_status started);
void end_call(redlock_status result);
void close_client(redlock_client *client);
uint32_t node_count(redlock_client *client);
redlock_node_stats node_stats(redlock_client *client, uint32_t node);

/* Says why each node that is not usable is not. */
void explain_outage(redlock_client *client);

/* The width of the column of addresses. */
int address_width(redlock_client *client);
