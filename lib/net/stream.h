/* Reads and writes a non-blocking socket, with or without TLS, and never raises SIGPIPE. */
#pragma once

#include "base/fault.h"

enum io_result { IO_DONE, IO_WANT_READ, IO_WANT_WRITE, IO_FAILED };

/* As socket(2). It is non-blocking, closes on exec, and is not a standard stream. */
int socket_open(int family);

/* `*length` is the room or the bytes on the way in, and how many moved on the way out. */
enum io_result socket_read(int fd, char *buffer, size_t *length, struct fault *fault);
enum io_result socket_write(int fd, const char *bytes, size_t *length, struct fault *fault);

/* Says that `what` failed with this errno, and returns false. */
bool socket_fault(struct fault *fault, const char *what, int error);

struct tls_context;
struct tls;

/* Fails in a build without TLS, where none of the rest is ever reached. */
redlock_status tls_context_open(struct tls_context **context, const redlock_client_options *options,
                                redlock_error *error);

/* Reads the files again. On failure the context stays as it was. */
redlock_status tls_context_load(struct tls_context *context, redlock_error *error);

/* Both closes accept NULL. */
void tls_context_close(struct tls_context *context);

/* NULL without memory. The caller keeps the socket. */
struct tls *tls_open(const struct tls_context *context, int fd, const char *host);
void tls_close(struct tls *tls);

enum io_result tls_handshake(struct tls *tls, struct fault *fault);
enum io_result tls_read(struct tls *tls, char *buffer, size_t *length, struct fault *fault);
enum io_result tls_write(struct tls *tls, const char *bytes, size_t *length, struct fault *fault);
