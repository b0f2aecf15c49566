#include "client/login.h"

#include <string.h>
#include <sys/stat.h>
#include <uv.h>

#include "base/logins.h"
#include "client/calls.h"
#include "settings/password.h"

enum { TICK_MS = 100, TLS_FILES = 3 };

static struct {
    redlock_client *client;
    uv_timer_t ticker;
    const char *password_file; /* NULL unless it is followed */
    struct password password;
    bool follows_tls;
    const char *tls_files[TLS_FILES];
    struct stat tls_tried[TLS_FILES];
} login;

/* A pipe can be read only once, and may be the command's input. */
static bool is_regular(const char *path, struct stat *facts) {
    return stat(path, facts) == 0 && S_ISREG(facts->st_mode);
}

static void reread_password(void) {
    static struct password fresh;
    if (is_regular(login.password_file, &(struct stat){0}) &&
        password_read(login.password_file, &fresh) == NULL &&
        strcmp(fresh.text, login.password.text) != 0 &&
        redlock_client_set_credentials(login.client, NULL, fresh.text) == REDLOCK_OK) {
        login.password = fresh;
    }
}

static bool is_unchanged(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Loading them takes long, and a node can be down for days. */
static void reread_tls(void) {
    struct stat now[TLS_FILES] = {0};
    bool has_changed = false;
    for (size_t i = 0; i < TLS_FILES; i++) {
        if (login.tls_files[i] != NULL && !is_regular(login.tls_files[i], &now[i])) {
            return;
        }
        has_changed |= !is_unchanged(&now[i], &login.tls_tried[i]);
    }
    if (has_changed && redlock_client_reload_tls(login.client) == REDLOCK_OK) {
        memcpy(login.tls_tried, now, sizeof now);
    }
}

static void on_tick(uv_timer_t *ticker) {
    (void)ticker;
    bool refuses_password = false;
    bool may_refuse_tls = false;
    for (uint32_t node = 0; node < node_count(login.client); node++) {
        const redlock_cause state = node_stats(login.client, node).state;
        refuses_password |= state == REDLOCK_NODE_AUTH;
        /* A server that dislikes our certificate may hang up before we have read why. */
        may_refuse_tls |= state == REDLOCK_NODE_TLS || state == REDLOCK_NODE_UNREACHABLE;
    }
    if (refuses_password && login.password_file != NULL) {
        reread_password();
    }
    if (may_refuse_tls && login.follows_tls) {
        reread_tls();
    }
}

/* New credentials are for every node, so they would replace such a password. */
static bool has_url_with_password(const char *nodes) {
    size_t length = 0;
    for (const char *at = nodes; (at = find_login(at, &length)) != NULL; at += length) {
        if (memchr(at, ':', length - 1) != NULL) {
            return true;
        }
    }
    return false;
}

void login_follow(redlock_client *client, const struct settings *settings) {
    const redlock_client_options *options = &settings->client;
    struct stat facts;
    login.client = client;
    if (settings->password_file != NULL && is_regular(settings->password_file, &facts) &&
        !has_url_with_password(options->nodes)) {
        login.password_file = settings->password_file;
        (void)snprintf(login.password.text, sizeof login.password.text, "%s", options->password);
    }
    login.tls_files[0] = options->tls_ca_file;
    login.tls_files[1] = options->tls_cert_file;
    login.tls_files[2] = options->tls_key_file;
    login.follows_tls = options->tls_ca_file != NULL || options->tls_cert_file != NULL;
    uv_timer_init(uv_default_loop(), &login.ticker);
    uv_unref((uv_handle_t *)&login.ticker);
    if (login.password_file != NULL || login.follows_tls) {
        uv_timer_start(&login.ticker, on_tick, TICK_MS, TICK_MS);
    }
}

void login_stop(void) {
    uv_timer_stop(&login.ticker);
}

bool login_may_mend(redlock_cause cause) {
    return cause == REDLOCK_NODE_AUTH ? login.password_file != NULL
                                      : cause == REDLOCK_NODE_TLS && login.follows_tls;
}
