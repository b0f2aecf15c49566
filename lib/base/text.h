/* Builds messages in a fixed buffer. What does not fit is cut off. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <redlock/redlock.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Bytes that someone else owns, with no final NUL. */
struct span {
    const char *bytes;
    size_t length;
};

#define SPAN(literal) ((struct span){literal, sizeof(literal) - 1})

struct text {
    char *buffer;
    size_t size;
    size_t length;
};

#define TEXT_IN(array) text_in(array, sizeof(array))

struct text text_in(char *buffer, size_t size);
PRINTF_LIKE(2) void text_add(struct text *text, const char *format, ...);

/* Adds foreign bytes as printable ASCII, so that they cannot forge a line of a log. */
void text_add_escaped(struct text *text, struct span foreign);

/* Writes the message, unless `error` is NULL, and returns `status`. */
PRINTF_LIKE(3)
redlock_status refuse(redlock_error *error, redlock_status status, const char *format, ...);

#define RETURN_UNLESS_OK(call)                                                                     \
    do {                                                                                           \
        const redlock_status refusal = (call);                                                     \
        if (refusal != REDLOCK_OK) {                                                               \
            return refusal;                                                                        \
        }                                                                                          \
    } while (0)

struct span span_of(const char *string);
/* Copies as much as fits, with a final NUL. */
void span_copy(char *string, size_t size, struct span span);

/* In the order of their bytes, as memcmp. */
int span_compare(struct span a, struct span b);
bool span_is(struct span span, const char *string);
bool span_starts_with(struct span span, const char *string);
bool span_ends_with(struct span span, const char *string);

/* Where `string` first stands in the span, or NULL. */
const char *span_find(struct span span, const char *string);

/* Takes so many numbers, each followed by a space, off the start. False if they are not there. */
bool span_take_numbers(struct span *span, uint64_t *numbers, size_t count);

/* Accepts decimal digits alone, up to `most`. */
bool span_to_number(struct span span, uint64_t most, uint64_t *number);
