/* A real redis-server of our own, on a free loopback port. $REDIS_SERVER names another program. */
#pragma once

#include "process.h"

struct server {
    pid_t pid;
    uint16_t port;
    int reservation;
    char address[32];
    char directory[64];
    char socket_path[96];
    struct redisContext *admin;
};

/* Picks its port and directory. */
void server_create(struct server *server);

/* Starts it empty, with these extra lines of configuration, and waits until it answers. */
void server_start(struct server *server, const char *config);
void server_kill(struct server *server);
void server_destroy(struct server *server);

/* Runs a command, formatted as hiredis does. The reply comes as text, which lasts until the next
 * call: "(nil)" for nil, and an array's elements with spaces between them. */
const char *server_run(struct server *server, const char *format, ...);
#define server_number(server, ...) strtoll(server_run(server, __VA_ARGS__), NULL, 10)

/* The number after `field` in a section of INFO, or 0. */
int64_t server_info(struct server *server, const char *section, const char *field);
