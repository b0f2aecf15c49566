/* The command line: its actions, and which options and operands each takes. */
#pragma once

#include "settings/settings.h"

/* Exits for bad usage, --help and --version. */
void settings_read(struct settings *settings, int argc, char **argv);
