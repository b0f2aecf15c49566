#include "base/duration.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char space[] = " \t\r\n";
static const char digits[] = "0123456789";
static const double too_long_ms = 1e15;

static const char no_fixed_length[] = "months and years have no fixed length, so give days";

bool is_word(const char *text, const char *word) {
    text += strspn(text, space);
    const size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && text[length + strspn(text + length, space)] == 0;
}

struct reader {
    const char *at;
    double total_ms;
    double last_unit_ms;
    const char *problem; /* the first one */
};

static void refuse(struct reader *reader, const char *problem) {
    reader->problem = reader->problem != NULL ? reader->problem : problem;
}

static void skip_space(struct reader *reader) {
    reader->at += strspn(reader->at, space);
}

static bool take(struct reader *reader, const char *word) {
    const bool is_there = strncasecmp(reader->at, word, strlen(word)) == 0;
    reader->at += is_there ? strlen(word) : 0;
    return is_there;
}

/* strtod would also take signs, exponents and "inf". */
static double take_number(struct reader *reader) {
    const char *start = reader->at;
    double number = 0;
    for (; strspn(reader->at, digits) > 0; reader->at++) {
        number = number * 10 + (*reader->at - '0');
    }
    const bool has_whole_part = reader->at != start;
    const bool has_comma = has_whole_part && take(reader, ",");
    const size_t places = has_comma || take(reader, ".") ? strspn(reader->at, digits) : 0;
    if (has_comma && places == 3) {
        refuse(reader, "its comma could mark thousands or decimals");
    } else if (!has_whole_part && places == 0) {
        refuse(reader, "each part must start with a number");
    }
    double scale = 1;
    for (size_t i = 0; i < places; i++) {
        scale /= 10;
        number += scale * (*reader->at++ - '0');
    }
    return number;
}

static void add(struct reader *reader, double number, double unit_ms) {
    if (unit_ms >= reader->last_unit_ms) {
        refuse(reader, "each unit must be smaller than the one before");
    }
    reader->last_unit_ms = unit_ms;
    reader->total_ms += number * unit_ms;
}

static double take_unit_ms(struct reader *reader) {
    static const struct {
        const char *names;
        double ms;
    } units[] = {
        {" ns nsec nsecs nanos nanosecond nanoseconds ", 1e-6},
        {" us \xc2\xb5s \xce\xbcs usec usecs micros microsecond microseconds ", 1e-3},
        {" ms msec msecs milli millis millisec millisecs millisecond milliseconds ", 1},
        {" s sec secs second seconds ", 1e3},
        {" m min mins minute minutes ", 60e3},
        {" h hr hrs hour hours ", 3600e3},
        {" d day days ", 86400e3},
        {" w wk wks week weeks ", 7 * 86400e3},
    };
    const size_t length = strcspn(reader->at, "0123456789., \t\r\n");
    char word[24];
    (void)snprintf(word, sizeof word, " %.*s ", (int)length, reader->at);
    reader->at += length;
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++) {
        if (strcasestr(units[i].names, word) != NULL) {
            return units[i].ms;
        }
    }
    const bool is_calendar = strcasestr(" mo mon month months y yr yrs year years ", word) != NULL;
    refuse(reader, length == 0   ? "a number has no unit"
                   : is_calendar ? no_fixed_length
                                 : "its unit is not known");
    return 0;
}

/* What follows the hours and the first colon of "1:30:00". */
static void read_clock(struct reader *reader, double hours) {
    const double minutes = take_number(reader);
    if (!take(reader, ":")) {
        refuse(reader, "it could be hours and minutes, or minutes and seconds");
    }
    const double seconds = take_number(reader);
    if (minutes >= 60 || seconds >= 60) {
        refuse(reader, "its minutes and seconds must be below 60");
    }
    add(reader, hours, 3600e3);
    add(reader, minutes, 60e3);
    add(reader, seconds, 1e3);
}

/* "1h30m", "1h, 30m", "1 hour and 30 minutes", "1 day, 2:30:00". */
static void read_parts(struct reader *reader) {
    while (reader->problem == NULL) {
        const bool is_first = reader->last_unit_ms == too_long_ms;
        const char *start = reader->at;
        const double number = take_number(reader);
        const bool is_whole = reader->at == start + strspn(start, digits);
        skip_space(reader);
        if (is_first && number == 0 && *reader->at == '\0') {
            return;
        }
        /* In .NET, 1.02:00:00 is a day and two hours, so hours have no decimals here. */
        if (is_whole && take(reader, ":")) {
            read_clock(reader, number);
        } else {
            add(reader, number, take_unit_ms(reader));
        }
        skip_space(reader);
        if (*reader->at == '\0') {
            return;
        }
        take(reader, ",");
        skip_space(reader);
        take(reader, "and ");
        skip_space(reader);
    }
}

/* What follows the P of ISO 8601's "P1DT1M30S". */
static void read_iso(struct reader *reader) {
    bool is_time = false;
    do {
        is_time = is_time || take(reader, "T");
        const double number = take_number(reader);
        if (!is_time && (take(reader, "Y") || take(reader, "M"))) {
            refuse(reader, number != 0 ? no_fixed_length : NULL);
        } else if (!is_time && take(reader, "W")) {
            add(reader, number, 7 * 86400e3);
        } else if (!is_time && take(reader, "D")) {
            add(reader, number, 86400e3);
        } else if (is_time && take(reader, "H")) {
            add(reader, number, 3600e3);
        } else if (is_time && take(reader, "M")) {
            add(reader, number, 60e3);
        } else if (is_time && take(reader, "S")) {
            add(reader, number, 1e3);
        } else {
            refuse(reader, "in ISO 8601, W and D come before a T, and H, M and S after it");
        }
    } while (reader->problem == NULL && !is_word(reader->at, ""));
}

const char *duration_read(const char *text, uint64_t *ms) {
    struct reader reader = {.at = text, .last_unit_ms = too_long_ms};
    skip_space(&reader);
    take(&reader, "+");
    if (take(&reader, "P")) {
        read_iso(&reader);
    } else {
        read_parts(&reader);
    }
    if (!(reader.total_ms < too_long_ms)) {
        refuse(&reader, "it is too long");
    }
    if (reader.problem == NULL) {
        /* The sum may be a hair above a whole number that was meant. */
        *ms = reader.total_ms > 0 && reader.total_ms < 1 ? 1 : (uint64_t)(reader.total_ms + 0.9999);
    }
    return reader.problem;
}

bool duration_parse(const char *text, uint64_t *ms) {
    return duration_read(text, ms) == NULL;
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
