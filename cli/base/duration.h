/* Durations as people type them, for the command and the benchmark. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <redlock/redlock.h>

/* Reads "500ms", "1.5s", "1h30m", "1 hour and 30 minutes", "PT1M30S", "1:30:00" or "0". A part of a
 * millisecond counts as one. Returns what is wrong with the text, or NULL. */
const char *duration_read(const char *text, uint64_t *ms);

/* The same, and returns whether nothing is. */
bool duration_parse(const char *text, uint64_t *ms);

/* Reads "off" or a duration into the options. NULL or blank text leaves them as they are. */
bool guard_parse(const char *text, redlock_client_options *options);

/* Whether the text is this word, in any case and with any space around it. */
bool is_word(const char *text, const char *word);
