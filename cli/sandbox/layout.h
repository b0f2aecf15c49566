/* What a sandbox's servers are: first the primaries, then their replicas, then the sentinels.
 *
 * Standalone ones have only a Unix socket. The others must reach each other by TCP, so they listen
 * on the loopback address and have a random password. */
#pragma once

#include <stdio.h>

#include "settings/settings.h"

/* The address of a socket has room for 107 bytes. */
enum { DIRECTORY_SIZE = 96, SERVERS_MAX = REDLOCK_NODES_MAX, SANDBOX_PASSWORD_SIZE = 33 };

struct plan {
    enum layout layout;
    uint32_t primaries;
    char directory[DIRECTORY_SIZE]; /* only this user can enter it */
    char password[SANDBOX_PASSWORD_SIZE];
    uint16_t ports[SERVERS_MAX];
};

struct server_file {
    char path[DIRECTORY_SIZE + sizeof "/255.sock"];
};

/* `kind` has up to four letters. */
struct server_file plan_file(const struct plan *plan, uint32_t server, const char *kind);

uint32_t plan_count(const struct plan *plan);
bool plan_is_sentinel(const struct plan *plan, uint32_t server);

/* Chooses the password and the ports, and writes each server's "conf" file. The ports stay reserved
 * until this process ends. False, with errno set, if that fails. */
bool plan_prepare(struct plan *plan);

/* A command, and what its reply holds once the server is ready. */
struct readiness {
    const char *command;
    const char *sign;
};
struct readiness plan_readiness(const struct plan *plan, uint32_t server, char room[64]);

void plan_print_nodes(const struct plan *plan, FILE *file);
