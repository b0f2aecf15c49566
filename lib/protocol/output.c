#include "protocol/output.h"

static size_t count_digits(uint64_t number) {
    size_t count = 1;
    for (; number >= 10; number /= 10) {
        count++;
    }
    return count;
}

/* By hand because snprintf would cost more than all the rest of a lock. */
static void put_line(struct output *output, uint64_t number, size_t digits) {
    assert(digits + 2 <= output_room(output));
    char *const start = output->bytes + output->length;
    output->length += digits + 2;
    start[digits] = '\r';
    start[digits + 1] = '\n';
    for (; digits > 0; number /= 10) {
        start[--digits] = (char)('0' + number % 10);
    }
}

static void put_header(struct output *output, char type, size_t count) {
    output_raw(output, &type, 1);
    put_line(output, count, count_digits(count));
}

void output_command(struct output *output, size_t words) {
    put_header(output, '*', words);
}

void output_word(struct output *output, struct span word) {
    put_header(output, '$', word.length);
    output_raw(output, word.bytes, word.length);
    OUTPUT_LITERAL(output, "\r\n");
}

void output_number(struct output *output, uint64_t number) {
    const size_t digits = count_digits(number);
    put_header(output, '$', digits);
    put_line(output, number, digits);
}

void output_words(struct output *output, const char *const *words) {
    size_t count = 0;
    while (words[count] != NULL) {
        count++;
    }
    output_command(output, count);
    for (size_t i = 0; i < count; i++) {
        output_word(output, span_of(words[i]));
    }
}
