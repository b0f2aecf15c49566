/* Hosts a client on a libuv loop. */
#pragma once

#include "client/host.h"

/* The options have been checked. On REDLOCK_OK the client has taken over the addresses. */
redlock_status loop_open_client(struct uv_loop_s *loop, const redlock_client_options *options,
                                const struct address_list *addresses, redlock_client **client,
                                redlock_error *error);

/* For the host of a client that was opened above. */
redlock_status loop_reload_tls(const struct host *host, redlock_error *error);
