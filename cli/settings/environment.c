#include "settings/environment.h"

#include <string.h>

#include "base/exits.h"
#include "base/files.h"

static const char space[] = " \t\r\n";

static bool is_quoted(const char *text, size_t length) {
    return length >= 2 && strchr("\"'", text[0]) != NULL && text[length - 1] == text[0];
}

const char *environment_get(const char *name) {
    static char kept[1 << 18];
    static size_t used;
    const char *value = getenv(name);
    if (value == NULL) {
        return NULL;
    }
    value += strspn(value, space);
    size_t length = strlen(value);
    while (length > 0 && strchr(space, value[length - 1]) != NULL) {
        length--;
    }
    const size_t quotes = is_quoted(value, length) ? 1 : 0;
    if (length >= sizeof kept - used) {
        REFUSE("%s is too long", name);
    }
    used += length + 1;
    return memcpy(kept + used - length - 1, value + quotes, length - 2 * quotes);
}

/* Trimming it would be no better than keeping it: either may name other locks than the other hosts
 * do. */
const char *environment_prefix(void) {
    const char *prefix = getenv("REDLOCK_PREFIX");
    const size_t length = prefix != NULL ? strlen(prefix) : 0;
    if (length == 0) {
        return NULL;
    }
    const char *flaw =
        strchr(prefix, '\r') != NULL   ? "a carriage return, as from a file with Windows line ends"
        : strchr(prefix, '\n') != NULL ? "a newline"
        : strchr(space, prefix[0]) != NULL || strchr(space, prefix[length - 1]) != NULL
            ? "white space at its start or its end"
        : strstr(prefix, BYTE_ORDER_MARK) != NULL ? "a byte order mark"
        : is_quoted(prefix, length)               ? "quotes around it"
        : strstr(prefix, " #") != NULL            ? "a comment"
        : strstr(prefix, "${") != NULL || strstr(prefix, "$(") != NULL
            ? "a variable that has not been filled in"
            : NULL;
    if (flaw != NULL) {
        REFUSE("REDLOCK_PREFIX has %s, so it would name other locks than it seems to. If that is "
               "meant, give it as --prefix, which takes any bytes",
               flaw);
    }
    return prefix;
}
