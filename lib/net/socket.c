#include "net/stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <uv.h>

#include "base/descriptor.h"

int socket_open(int family) {
    return above_standard_streams(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool socket_fault(struct fault *fault, const char *what, int error) {
    char reason[96];
    return fault_set(fault, REDLOCK_NODE_UNREACHABLE, "%s: %s", what,
                     uv_strerror_r(uv_translate_sys_error(error), reason, sizeof reason));
}

static enum io_result result_of(ssize_t moved, size_t *length, enum io_result blocked,
                                struct fault *fault) {
    *length = moved > 0 ? (size_t)moved : 0;
    if (moved > 0) {
        return IO_DONE;
    }
    if (moved == 0) {
        fault_set(fault, REDLOCK_NODE_UNREACHABLE, "it closed the connection");
    } else if (errno == EAGAIN || errno == EINTR) {
        return blocked;
    } else {
        socket_fault(fault, "the connection broke", errno);
    }
    return IO_FAILED;
}

enum io_result socket_read(int fd, char *buffer, size_t *length, struct fault *fault) {
    return result_of(recv(fd, buffer, *length, 0), length, IO_WANT_READ, fault);
}

/* libuv's streams and OpenSSL's sockets use write(), which kills a host that has not ignored
 * SIGPIPE. That is why the library has sockets of its own. */
enum io_result socket_write(int fd, const char *bytes, size_t *length, struct fault *fault) {
    return result_of(send(fd, bytes, *length, MSG_NOSIGNAL), length, IO_WANT_WRITE, fault);
}
