#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "cli.h"

static void print_escaped(const char *bytes, size_t length, bool json) {
    for (size_t at = 0, size = 0; at < length; at += size) {
        wchar_t letter = 0;
        size = mbrtowc(&letter, bytes + at, length - at, &(mbstate_t){0});
        const bool valid = size <= 4 && letter <= 0x10ffff;
        size = valid && size > 0 ? size : 1;
        if (valid && (letter == L'\\' || letter == L'"')) {
            printf("\\%c", bytes[at]);
        } else if (valid && (iswprint((wint_t)letter) || (json && letter > 0xffff))) {
            printf("%.*s", (int)size, bytes + at);
        } else if (json) {
            printf("\\u%04x", valid ? (unsigned)letter : 0xfffd);
        } else {
            printf("\\x%02x", (unsigned)(uint8_t)bytes[at]);
            size = 1;
        }
    }
}

void print_name(const char *bytes, size_t length) {
    print_escaped(bytes, length, false);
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
