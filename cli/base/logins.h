/* The "user:password" of a URL. */
#pragma once

#include <stddef.h>

/* The first one in a list of URLs that is not empty, or NULL. An @ follows it. */
const char *find_login(const char *text, size_t *length);
