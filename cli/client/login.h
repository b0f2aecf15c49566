/* Passwords and certificates may be short-lived, so their files are read again when nodes turn the
 * client away. A file that is missing or half written changes nothing. */
#pragma once

#include "settings/settings.h"

/* For one client at a time. It does not keep the loop alive. */
void login_follow(redlock_client *client, const struct settings *settings);

/* Before the client is closed. */
void login_stop(void);

/* Whether a change to a file could mend this cause. */
bool login_may_mend(redlock_cause cause);
