/* Text files as Windows saves them. */
#pragma once

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline const char *after_byte_order_mark(const char *text) {
    const size_t length = strlen(BYTE_ORDER_MARK);
    return strncmp(text, BYTE_ORDER_MARK, length) == 0 ? text + length : text;
}
