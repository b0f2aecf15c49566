/* Checks what callers pass in, and fills in the defaults. */
#pragma once

#include "client/client.h"

enum { OBSERVERS_MAX = 100000 };

/* On REDLOCK_OK the caller owns the addresses. */
redlock_status options_read_client(redlock_client_options *options, struct address_list *addresses,
                                   const redlock_client_options *given, redlock_error *error);

/* `given` may be NULL in these four. The first fills in no defaults, and `owner` is one. */
redlock_status options_read_adoption(redlock_options *options, const redlock_options *given,
                                     redlock_error *error);
redlock_status options_read_lock(redlock_options *options, const redlock_options *given,
                                 const char *owner, redlock_error *error);
redlock_status options_read_member(redlock_member_options *options, redlock_options *of_locks,
                                   const redlock_member_options *given, const char *owner,
                                   redlock_error *error);
redlock_status options_read_break(redlock_break_options *options,
                                  const redlock_break_options *given, redlock_error *error);

/* A `length` of 0 means that the name ends with NUL. */
redlock_status options_read_name(struct span *name, const char *given, size_t length,
                                 redlock_client *client);

redlock_status check_open(redlock_client *client);
redlock_status check_owner(const char *owner, redlock_error *error);
redlock_status check_ttl(const char *what, uint64_t ttl_ms, redlock_error *error);
redlock_status check_credentials(const char *user, const char *password, redlock_error *error);
