#include "duration.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char space[] = " \t\r\n";

bool is_word(const char *text, const char *word) {
    text += strspn(text, space);
    const size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && text[length + strspn(text + length, space)] == 0;
}

bool duration_parse(const char *text, uint64_t *ms) {
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
    text += strspn(text, space);
    char *unit = NULL;
    const double number = strtod(text, &unit);
    /* strtod also takes signs, exponents and "inf". */
    if (unit == text || unit != text + strspn(text, "0123456789.")) {
        return false;
    }
    *ms = 0;
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++) {
        if (is_word(unit, units[i].name) && number * units[i].ms < 1e15) {
            *ms = (uint64_t)(number * units[i].ms + 0.999999);
            return true;
        }
    }
    return number == 0 && is_word(unit, "");
}

bool guard_parse(const char *text, redlock_client_options *options) {
    if (text == NULL || is_word(text, "")) {
        return true;
    }
    uint64_t guard_ms = 0;
    if (!is_word(text, "off") && !duration_parse(text, &guard_ms)) {
        return false;
    }
    options->restart_guard_ms = guard_ms;
    options->restart_guard_off = guard_ms == 0;
    return true;
}
