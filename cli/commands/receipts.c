#include "commands/receipts.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/exits.h"
#include "base/files.h"

static _Noreturn void give_up(const char *what, const char *path, const char *why) {
    say("cannot %s %s: %s", what, path, why);
    exit(EX_USAGE);
}

static int open_beside(const char *path, char temporary[PATH_MAX]) {
    if (snprintf(temporary, PATH_MAX, "%s.XXXXXX", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return mkostemp(temporary, O_CLOEXEC);
}

/* The start of a regular file. */
static void read_start(int fd, const char *path, char text[REDLOCK_RECEIPT_SIZE]) {
    struct stat facts;
    if (fstat(fd, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        give_up("use", path, "it is not a regular file");
    }
    const ssize_t length = read(fd, text, REDLOCK_RECEIPT_SIZE - 1);
    if (length < 0) {
        give_up("read", path, strerror(errno));
    }
    text[length] = '\0';
    if (strlen(text) != (size_t)length) {
        give_up("use", path,
                "it holds something other than a receipt, or one in UTF-16; save that as UTF-8");
    }
    const char *start = after_byte_order_mark(text);
    memmove(text, start, strlen(start) + 1);
}

bool receipt_file_check(const char *path) {
    char text[REDLOCK_RECEIPT_SIZE] = "";
    const int old = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (old >= 0) {
        read_start(old, path, text);
        close(old);
    } else if (errno != ENOENT) {
        give_up("read", path, strerror(errno));
    }
    if (text[0] != '\0' && strstr(text, "redlock-receipt-") != text + strspn(text, " \t\r\n")) {
        give_up("save to", path, "it holds something other than a receipt");
    }
    char temporary[PATH_MAX];
    const int fd = open_beside(path, temporary);
    if (fd < 0) {
        give_up("save to", path, strerror(errno));
    }
    close(fd);
    unlink(temporary);
    return text[0] != '\0';
}

void receipt_file_read(const char *path, char receipt[REDLOCK_RECEIPT_SIZE]) {
    /* Whoever had it before us may have replaced it. */
    for (;;) {
        struct stat opened;
        struct stat named;
        const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0) {
            give_up("read", path, strerror(errno));
        }
        flock(fd, LOCK_EX);
        if (fstat(fd, &opened) != 0 || (stat(path, &named) == 0 && opened.st_ino == named.st_ino)) {
            read_start(fd, path, receipt);
            return;
        }
        close(fd);
    }
}

/* Or else a power cut could bring back a receipt that has gone stale since. */
static void sync_directory_of(const char *path) {
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    const int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

const char *receipt_file_write(const char *path, const char *receipt) {
    char temporary[PATH_MAX];
    char target[PATH_MAX];
    /* Replacing a link would leave a stale receipt where it led. */
    path = realpath(path, target) != NULL ? target : path;
    const int fd = open_beside(path, temporary);
    if (fd < 0) {
        return strerror(errno);
    }
    /* It stays open, so that other commands wait for the new file as they did for the old. */
    flock(fd, LOCK_EX);
    if (dprintf(fd, "%s\n", receipt) < 0 || fsync(fd) != 0 || rename(temporary, path) != 0) {
        const int error = errno;
        close(fd);
        unlink(temporary);
        return strerror(error);
    }
    sync_directory_of(path);
    return NULL;
}
