/* Descriptors of our own, in someone else's process. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/* In a host that has closed a standard stream, whatever it still prints would go to ours. Takes and
 * returns -1 for a failure. */
static inline int above_standard_streams(int fd) {
    if (fd < 0 || fd > STDERR_FILENO) {
        return fd;
    }
    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}
