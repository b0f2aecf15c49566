#include "settings/password.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"

static const char space[] = " \t\r\n";

const char *password_read(const char *path, struct password *password) {
    char *text = password->text;
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return strerror(errno);
    }
    const size_t size = fread(text, 1, sizeof password->text - 1, file);
    const int error = ferror(file) ? errno : 0;
    (void)fclose(file);
    text[size] = '\0';
    if (error != 0) {
        return strerror(error);
    }
    if (strlen(text) != size) {
        return "it holds NUL bytes; save it as UTF-8, not UTF-16";
    }
    const char *start = after_byte_order_mark(text);
    start += strspn(start, "\r\n");
    size_t length = strcspn(start, "\r\n");
    while (length > 0 && strchr(space, start[length - 1]) != NULL) {
        length--;
    }
    const char *rest = start + length;
    if (size == sizeof password->text - 1 || rest[strspn(rest, space)] != '\0') {
        return "it must have one line, with just a password of up to 16384 bytes";
    }
    memmove(text, start, length);
    text[length] = '\0';
    return length == 0 ? "it is empty" : NULL;
}
