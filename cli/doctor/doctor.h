/* redlock doctor: connects as a real client does, tries a lock, and judges each node. */
#pragma once

#include "settings/settings.h"

/* Returns the exit status. */
int doctor(const struct settings *settings);
