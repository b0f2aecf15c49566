#include "base/title.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/logins.h"

/* The kernel lays the arguments end to end, and shows these bytes. */
static char *shown;
static size_t shown_size;

/* Returns the end of what it wrote, which is never longer than the word. */
static char *show_word(char *to, const char *word) {
    size_t length = 0;
    for (const char *login = NULL; (login = find_login(word, &length)) != NULL;) {
        to = mempcpy(to, word, (size_t)(login - word));
        *to++ = '*';
        word = login + length;
    }
    return stpcpy(to, word) + 1;
}

char **title_take(int argc, char **argv) {
    static char **copy;
    if (argc < 1) {
        return argv;
    }
    shown = argv[0];
    shown_size = (size_t)(strchr(argv[argc - 1], '\0') + 1 - shown);
    copy = calloc(1, ((size_t)argc + 1) * sizeof *copy + shown_size);
    if (copy == NULL) {
        return NULL;
    }
    char *words = memcpy(copy + argc + 1, shown, shown_size);
    memset(shown, 0, shown_size);
    char *end = shown;
    for (int i = 0; i < argc; i++) {
        copy[i] = words + (argv[i] - shown);
        end = show_word(end, copy[i]);
    }
    return copy;
}

void title_set(const char *name) {
    prctl(PR_SET_NAME, name);
    memset(shown, 0, shown_size);
    memcpy(shown, name, strnlen(name, shown_size - 1));
}
