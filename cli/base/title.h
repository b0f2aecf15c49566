/* What the process list shows of this process. Any user can read that. */
#pragma once

/* Returns a copy of the arguments, or NULL without memory, and takes the logins out of the URLs in
 * the originals. It comes before any use of `argv`. */
char **title_take(int argc, char **argv);

/* Replaces the name and the command line, as far as there is room. */
void title_set(const char *name);
