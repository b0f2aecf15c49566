/* A build without TLS. No context can be opened, so no connection ever has TLS to use. */
#include "net/stream.h"

#include <assert.h>

redlock_status tls_context_open(struct tls_context **context, const redlock_client_options *options,
                                redlock_error *error) {
    (void)context, (void)options;
    return refuse(error, REDLOCK_BAD_CONFIG,
                  "rediss:// needs TLS, and this redlock was built without it (-Dtls=disabled)");
}

redlock_status tls_context_load(struct tls_context *context, redlock_error *error) {
    return tls_context_open(&context, NULL, error);
}

void tls_context_close(struct tls_context *context) {
    assert(context == NULL);
    (void)context;
}

struct tls *tls_open(const struct tls_context *context, int fd, const char *host) {
    (void)context, (void)fd, (void)host;
    return NULL;
}

void tls_close(struct tls *tls) {
    assert(tls == NULL);
    (void)tls;
}

enum io_result tls_handshake(struct tls *tls, struct fault *fault) {
    (void)tls;
    fault_set(fault, REDLOCK_NODE_TLS, "built without TLS");
    return IO_FAILED;
}

enum io_result tls_read(struct tls *tls, char *buffer, size_t *length, struct fault *fault) {
    return tls_write(tls, buffer, length, fault);
}

enum io_result tls_write(struct tls *tls, const char *bytes, size_t *length, struct fault *fault) {
    (void)bytes;
    *length = 0;
    return tls_handshake(tls, fault);
}
