#include "base/print.h"

#include <stdbool.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

/* Unicode's overrides and isolates of direction count as printable, and can reorder a line. */
static bool is_visible(wchar_t letter) {
    return iswprint((wint_t)letter) && !(letter >= 0x202a && letter <= 0x202e) &&
           !(letter >= 0x2066 && letter <= 0x2069);
}

static int print_escaped(const char *bytes, size_t length, bool json) {
    int columns = 0;
    for (size_t at = 0, size = 0; at < length; at += size) {
        wchar_t letter = (uint8_t)bytes[at];
        size = letter < 0x80 ? 1 : mbrtowc(&letter, bytes + at, length - at, &(mbstate_t){0});
        const bool valid = size <= 4 && letter <= 0x10ffff;
        size = valid ? size : 1;
        if (valid && (letter == L'\\' || letter == L'"')) {
            columns += printf("\\%c", bytes[at]);
        } else if (valid && (is_visible(letter) || (json && letter > 0xffff))) {
            (void)fwrite_unlocked(bytes + at, 1, size, stdout);
            columns += wcwidth(letter);
        } else if (json) {
            printf("\\u%04x", valid ? (unsigned)letter : 0xfffd);
        } else {
            columns += printf("\\x%02x", (unsigned)(uint8_t)bytes[at]);
            size = 1;
        }
    }
    return columns;
}

int print_name(const char *bytes, size_t length) {
    return print_escaped(bytes, length, false);
}

void print_json_bytes(const char *bytes, size_t length) {
    putchar('"');
    print_escaped(bytes, length, true);
    putchar('"');
}

void print_json(const char *before, const char *string) {
    printf("%s", before);
    print_json_bytes(string, strlen(string));
}

struct duration_text duration_text(uint64_t ms) {
    static const struct {
        uint64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};
    size_t unit = 0;
    while (units[unit].ms > ms && units[unit].ms > 1) {
        unit++;
    }
    struct duration_text result;
    const uint64_t tenths = ms / units[unit].ms * 10 + ms % units[unit].ms * 10 / units[unit].ms;
    (void)snprintf(result.text, sizeof result.text, "%g%s", (double)tenths / 10, units[unit].name);
    return result;
}
