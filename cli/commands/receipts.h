/* The file that carries a lock from one step of a script to the next. Each of these says what is
 * wrong and exits, unless it returns a result. */
#pragma once

#include <redlock/redlock.h>

/* That a receipt can be saved there, and that nothing else would be replaced. Returns whether a
 * receipt would. */
bool receipt_file_check(const char *path);

/* Other commands wait for the file from then on, until this process ends. */
void receipt_file_read(const char *path, char receipt[REDLOCK_RECEIPT_SIZE]);

/* Replaces the file in one step, with one that only its owner can read. Returns why it could
 * not, and then the file is as it was, or NULL. */
const char *receipt_file_write(const char *path, const char *receipt);
