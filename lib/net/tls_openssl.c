#include "net/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tls_context {
    SSL_CTX *ssl;
    BIO_METHOD *socket_method;
    bool skips_verify;
    /* Each is NULL if it was not given. */
    char *server_name;
    char *ca_file;
    char *cert_file;
    char *key_file;
};

struct tls {
    SSL *ssl;
    int fd;
    struct fault socket_fault;
};

static int bio_result(BIO *bio, enum io_result result) {
    BIO_clear_retry_flags(bio);
    if (result == IO_WANT_READ) {
        BIO_set_retry_read(bio);
    } else if (result == IO_WANT_WRITE) {
        BIO_set_retry_write(bio);
    }
    return result == IO_DONE;
}

static int bio_read(BIO *bio, char *buffer, size_t room, size_t *length) {
    struct tls *tls = BIO_get_data(bio);
    *length = room;
    return bio_result(bio, socket_read(tls->fd, buffer, length, &tls->socket_fault));
}

static int bio_write(BIO *bio, const char *bytes, size_t wanted, size_t *length) {
    struct tls *tls = BIO_get_data(bio);
    *length = wanted;
    return bio_result(bio, socket_write(tls->fd, bytes, length, &tls->socket_fault));
}

static long bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Takes the first error off the thread's queue, which the host shares, and leaves it empty. */
static const char *take_reason(void) {
    const unsigned long error = ERR_get_error();
    const char *reason = ERR_reason_error_string(error);
    ERR_clear_error();
    if (ERR_GET_LIB(error) == ERR_LIB_SYS) {
        return "it is missing or not readable";
    }
    return reason != NULL ? reason : "unknown error";
}

static redlock_status refuse_file(redlock_error *error, const char *what, const char *path) {
    char shown[256];
    struct text text = TEXT_IN(shown);
    text_add_escaped(&text, span_of(path));
    return refuse(error, REDLOCK_BAD_CONFIG, "cannot use the TLS %s \"%s\": %s", what, shown,
                  take_reason());
}

static redlock_status load_files(SSL_CTX *ssl, const struct tls_context *context,
                                 redlock_error *error) {
    const char *ca = context->ca_file;
    const char *certificate = context->cert_file;
    const char *key = context->key_file != NULL ? context->key_file : certificate;
    if (ca != NULL ? !SSL_CTX_load_verify_locations(ssl, ca, NULL)
                   : !SSL_CTX_set_default_verify_paths(ssl)) {
        return refuse_file(error, "CA file", ca != NULL ? ca : "of the system");
    }
    /* With no passphrase at all, OpenSSL would ask for one on the host's terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(ssl, (char *)"");
    if (certificate != NULL && !SSL_CTX_use_certificate_chain_file(ssl, certificate)) {
        return refuse_file(error, "certificate", certificate);
    }
    if (key != NULL && (!SSL_CTX_use_PrivateKey_file(ssl, key, SSL_FILETYPE_PEM) ||
                        !SSL_CTX_check_private_key(ssl))) {
        return refuse_file(error, "key", key);
    }
    return REDLOCK_OK;
}

redlock_status tls_context_load(struct tls_context *context, redlock_error *error) {
    ERR_clear_error();
    SSL_CTX *ssl = SSL_CTX_new(TLS_client_method());
    if (ssl == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "cannot set up TLS: %s", take_reason());
    }
    if (SSL_CTX_get_min_proto_version(ssl) < TLS1_2_VERSION) {
        SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION);
    }
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_verify(ssl, context->skips_verify ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    const redlock_status status = load_files(ssl, context, error);
    if (status != REDLOCK_OK) {
        SSL_CTX_free(ssl);
        return status;
    }
    /* Each open connection has a reference of its own to the old one. */
    SSL_CTX_free(context->ssl);
    context->ssl = ssl;
    return REDLOCK_OK;
}

/* False without memory. */
static bool keep(char **copy, const char *given) {
    *copy = given != NULL ? strdup(given) : NULL;
    return *copy != NULL || given == NULL;
}

static redlock_status configure(struct tls_context *context, const redlock_client_options *options,
                                redlock_error *error) {
    context->skips_verify = options->tls_skip_verify;
    context->socket_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "redlock");
    if (context->socket_method == NULL || !keep(&context->server_name, options->tls_server_name) ||
        !keep(&context->ca_file, options->tls_ca_file) ||
        !keep(&context->cert_file, options->tls_cert_file) ||
        !keep(&context->key_file, options->tls_key_file)) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for TLS");
    }
    BIO_meth_set_read_ex(context->socket_method, bio_read);
    BIO_meth_set_write_ex(context->socket_method, bio_write);
    BIO_meth_set_ctrl(context->socket_method, bio_control);
    return tls_context_load(context, error);
}

redlock_status tls_context_open(struct tls_context **context, const redlock_client_options *options,
                                redlock_error *error) {
    const char *name = options->tls_server_name;
    if (name != NULL && strnlen(name, TLSEXT_MAXLEN_host_name + 1) > TLSEXT_MAXLEN_host_name) {
        return refuse(error, REDLOCK_BAD_CONFIG, "the TLS server name is longer than %d bytes",
                      TLSEXT_MAXLEN_host_name);
    }
    struct tls_context *opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return refuse(error, REDLOCK_NO_MEMORY, "no memory for TLS");
    }
    /* Its clean-up at exit would free what a blocking client's thread may be using. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    const redlock_status status = configure(opened, options, error);
    if (status != REDLOCK_OK) {
        tls_context_close(opened);
        return status;
    }
    *context = opened;
    return REDLOCK_OK;
}

void tls_context_close(struct tls_context *context) {
    if (context != NULL) {
        SSL_CTX_free(context->ssl);
        BIO_meth_free(context->socket_method);
        free(context->server_name);
        free(context->ca_file);
        free(context->cert_file);
        free(context->key_file);
        free(context);
    }
}

/* An IP address is verified as one, and is not sent as a server name. A final dot is for DNS alone.
 */
static bool expect_peer(SSL *ssl, const char *host) {
    char name[TLSEXT_MAXLEN_host_name + 1];
    const int length = (int)strlen(host) - (strlen(host) > 1 && span_ends_with(span_of(host), "."));
    (void)snprintf(name, sizeof name, "%.*s", length, host);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) ||
           (SSL_set1_host(ssl, name) && SSL_set_tlsext_host_name(ssl, name));
}

struct tls *tls_open(const struct tls_context *context, int fd, const char *host) {
    struct tls *tls = calloc(1, sizeof *tls);
    if (tls == NULL) {
        return NULL;
    }
    tls->fd = fd;
    tls->ssl = SSL_new(context->ssl);
    const char *name = context->server_name != NULL ? context->server_name : host;
    BIO *bio =
        tls->ssl != NULL && expect_peer(tls->ssl, name) ? BIO_new(context->socket_method) : NULL;
    ERR_clear_error();
    if (bio == NULL) {
        tls_close(tls);
        return NULL;
    }
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    return tls;
}

void tls_close(struct tls *tls) {
    if (tls != NULL) {
        /* Spares the server's log an "unexpected eof". */
        if (tls->ssl != NULL && SSL_is_init_finished(tls->ssl)) {
            SSL_shutdown(tls->ssl);
            ERR_clear_error();
        }
        SSL_free(tls->ssl);
        free(tls);
    }
}

static enum io_result result_of(const struct tls *tls, int returned, struct fault *fault) {
    const int error = SSL_get_error(tls->ssl, returned);
    if (error == SSL_ERROR_NONE) {
        return IO_DONE;
    }
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        return error == SSL_ERROR_WANT_READ ? IO_WANT_READ : IO_WANT_WRITE;
    }
    const bool unverified = ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    const char *reason = take_reason();
    if (unverified) {
        fault_set(fault, REDLOCK_NODE_TLS, "its certificate was not accepted: %s",
                  X509_verify_cert_error_string(SSL_get_verify_result(tls->ssl)));
    } else if (tls->socket_fault.cause != REDLOCK_NODE_OK) {
        *fault = tls->socket_fault;
    } else if (error == SSL_ERROR_ZERO_RETURN) {
        fault_set(fault, REDLOCK_NODE_UNREACHABLE, "it closed the connection");
    } else {
        fault_set(fault, REDLOCK_NODE_TLS, "%s", reason);
    }
    return IO_FAILED;
}

/* SSL_get_error misjudges a call if older errors are on the thread's queue. */

enum io_result tls_handshake(struct tls *tls, struct fault *fault) {
    ERR_clear_error();
    return result_of(tls, SSL_connect(tls->ssl), fault);
}

enum io_result tls_read(struct tls *tls, char *buffer, size_t *length, struct fault *fault) {
    ERR_clear_error();
    return result_of(tls, SSL_read_ex(tls->ssl, buffer, *length, length), fault);
}

enum io_result tls_write(struct tls *tls, const char *bytes, size_t *length, struct fault *fault) {
    ERR_clear_error();
    return result_of(tls, SSL_write_ex(tls->ssl, bytes, *length, length), fault);
}
