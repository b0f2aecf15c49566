#include "base/logins.h"

#include <string.h>

const char *find_login(const char *text, size_t *length) {
    while ((text = strstr(text, "://")) != NULL) {
        text += strlen("://");
        const char *end = memrchr(text, '@', strcspn(text, "/, \t\r\n\v\f"));
        if (end != NULL && end > text) {
            *length = (size_t)(end - text);
            return text;
        }
    }
    return NULL;
}
