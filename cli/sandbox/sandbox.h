/* redlock sandbox: runs a command beside throwaway nodes. */
#pragma once

#include "settings/settings.h"

/* Returns the exit status. */
int sandbox(const struct settings *settings);
