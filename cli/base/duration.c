#include "base/duration.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char space[] = " \t\r\n";

bool is_word(const char *text, const char *word) {
    text += strspn(text, space);
    const size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && text[length + strspn(text + length, space)] == 0;
}

/* 0 for none that is known. */
static double unit_ms(const char *unit, size_t length) {
    static const struct {
        const char *names;
        double ms;
    } units[] = {
        {" ms msec msecs millis millisecond milliseconds ", 1},
        {" s sec secs second seconds ", 1e3},
        {" m min mins minute minutes ", 60e3},
        {" h hr hrs hour hours ", 3600e3},
        {" d day days ", 86400e3},
        {" w week weeks ", 7 * 86400e3},
    };
    char word[24];
    (void)snprintf(word, sizeof word, " %.*s ", (int)length, unit);
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++) {
        if (strcasestr(units[i].names, word) != NULL) {
            return units[i].ms;
        }
    }
    return 0;
}

bool duration_parse(const char *text, uint64_t *ms) {
    double total_ms = 0;
    double larger_ms = 1e15;
    text += strspn(text, space);
    for (const char *start = text; text == start || *text != '\0'; text += strspn(text, space)) {
        char *end = NULL;
        const double number = strtod(text, &end);
        /* strtod also takes signs, exponents and "inf". */
        if (end == text || end != text + strspn(text, "0123456789.")) {
            return false;
        }
        const char *unit = end + strspn(end, space);
        const size_t length = strcspn(unit, "0123456789. \t\r\n");
        const double each_ms = unit_ms(unit, length);
        const bool is_bare_zero = text == start && number == 0 && *unit == '\0';
        /* As in "1h30m", each unit is smaller than the one before. */
        if ((each_ms == 0 && !is_bare_zero) || each_ms >= larger_ms) {
            return false;
        }
        total_ms += number * each_ms;
        larger_ms = each_ms;
        text = unit + length;
    }
    *ms = total_ms < 1e15 ? (uint64_t)(total_ms + 0.999999) : 0;
    return total_ms < 1e15;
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
