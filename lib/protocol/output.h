/* Writes RESP straight into a connection's buffer. The caller makes sure of the room first. */
#pragma once

#include <assert.h>
#include <string.h>

#include "base/text.h"

enum { OUTPUT_SIZE = 128 * 1024 };

struct output {
    size_t sent;
    size_t length;
    char bytes[OUTPUT_SIZE];
};

static inline size_t output_room(const struct output *output) {
    return OUTPUT_SIZE - output->length;
}

static inline void output_raw(struct output *output, const char *bytes, size_t length) {
    assert(length <= output_room(output));
    memcpy(output->bytes + output->length, bytes, length);
    output->length += length;
}

#define OUTPUT_LITERAL(output, literal) output_raw(output, literal, sizeof(literal) - 1)

/* Starts a command of this many words. */
void output_command(struct output *output, size_t words);
void output_number(struct output *output, uint64_t number);
void output_long_word(struct output *output, struct span word);

/* Nearly every word is short, and this is the library's hottest code. */
static inline void output_word(struct output *output, struct span word) {
    if (word.length >= 100) {
        output_long_word(output, word);
        return;
    }
    assert(word.length + sizeof "$99\r\n\r\n" <= output_room(output));
    char *at = output->bytes + output->length;
    *at++ = '$';
    if (word.length >= 10) {
        *at++ = (char)('0' + word.length / 10);
    }
    *at++ = (char)('0' + word.length % 10);
    *at++ = '\r';
    *at++ = '\n';
    memcpy(at, word.bytes, word.length);
    at += word.length;
    *at++ = '\r';
    *at++ = '\n';
    output->length = (size_t)(at - output->bytes);
}

/* A whole command, from words that end with NULL. */
void output_words(struct output *output, const char *const *words);
#define OUTPUT_WORDS(output, ...) output_words(output, (const char *const[]){__VA_ARGS__, NULL})
