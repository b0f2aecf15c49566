/* The subcommands. Each returns the exit status. */
#pragma once

#include "settings/settings.h"

int run(const struct settings *settings);
int acquire(const struct settings *settings);
int extend(const struct settings *settings);
int release(const struct settings *settings);
int status(const struct settings *settings);
int list(const struct settings *settings);
int watch(const struct settings *settings);
int break_lock(const struct settings *settings);
int sweep(const struct settings *settings);
int copy_marks(const struct settings *settings);
int init(const struct settings *settings);
