/* cmocka, with what it needs first, and a few more assertions. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <redlock/redlock.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *const whole = (text);                                                          \
        if (strstr(whole, part) == NULL) {                                                         \
            fail_msg("\"%s\" is not in: %s", part, whole);                                         \
        }                                                                                          \
    } while (0)

#define assert_lacks(text, part) assert_null(strstr(text, part))

#define assert_status(actual, expected)                                                            \
    assert_string_equal(redlock_status_name(actual), redlock_status_name(expected))

#define assert_cause(actual, expected)                                                             \
    assert_string_equal(redlock_cause_name(actual), redlock_cause_name(expected))

/* A lock's events are kept as letters: Acquired, Failed, at Risk, recoVered, Lost. */
static inline void note_event(char *events, size_t size, redlock_event event) {
    const size_t length = strlen(events);
    if (length + 1 < size) {
        events[length] = "AFRVL"[event];
        events[length + 1] = '\0';
    }
}
