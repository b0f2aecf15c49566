#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct text text_in(char *buffer, size_t size) {
    buffer[0] = '\0';
    return (struct text){.buffer = buffer, .size = size};
}

void text_add(struct text *text, const char *format, ...) {
    const size_t room = text->size - text->length;
    va_list arguments;
    va_start(arguments, format);
    const int wanted = vsnprintf(text->buffer + text->length, room, format, arguments);
    va_end(arguments);
    if (wanted > 0) {
        text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
    }
}

void text_add_escaped(struct text *text, struct span foreign) {
    for (size_t i = 0; i < foreign.length && text->length + 1 < text->size; i++) {
        const uint8_t byte = (uint8_t)foreign.bytes[i];
        if (byte == '"' || byte == '\\') {
            text_add(text, "\\%c", byte);
        } else if (byte < ' ' || byte > '~') {
            text_add(text, "\\x%02x", byte);
        } else {
            text->buffer[text->length++] = (char)byte;
            text->buffer[text->length] = '\0';
        }
    }
}

redlock_status refuse(redlock_error *error, redlock_status status, const char *format, ...) {
    if (error != NULL) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
    return status;
}

struct span span_of(const char *string) {
    return (struct span){string, strlen(string)};
}

void span_copy(char *string, size_t size, struct span span) {
    *(char *)mempcpy(string, span.bytes, span.length < size ? span.length : size - 1) = '\0';
}

int span_compare(struct span a, struct span b) {
    const int order = memcmp(a.bytes, b.bytes, a.length < b.length ? a.length : b.length);
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

bool span_is(struct span span, const char *string) {
    return span.length == strlen(string) && span_starts_with(span, string);
}

bool span_starts_with(struct span span, const char *string) {
    const size_t length = strlen(string);
    return span.length >= length && memcmp(span.bytes, string, length) == 0;
}

bool span_ends_with(struct span span, const char *string) {
    const size_t length = strlen(string);
    return span.length >= length && memcmp(span.bytes + span.length - length, string, length) == 0;
}

const char *span_find(struct span span, const char *string) {
    return memmem(span.bytes, span.length, string, strlen(string));
}

bool span_to_number(struct span span, uint64_t most, uint64_t *number) {
    uint64_t value = 0;
    for (size_t i = 0; i < span.length; i++) {
        const uint8_t digit = (uint8_t)(span.bytes[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value)) {
            return false;
        }
    }
    if (span.length == 0 || value > most) {
        return false;
    }
    *number = value;
    return true;
}

bool span_take_numbers(struct span *span, uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *space = span_find(*span, " ");
        const size_t length = space != NULL ? (size_t)(space - span->bytes) : 0;
        if (!span_to_number((struct span){span->bytes, length}, UINT64_MAX, &numbers[i])) {
            return false;
        }
        *span = (struct span){span->bytes + length + 1, span->length - length - 1};
    }
    return true;
}
