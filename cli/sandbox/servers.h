/* Throwaway Redis servers, on Unix sockets in a directory that only this user can enter.
 *
 * They belong to a helper process in a session of its own, so nothing that is typed reaches them,
 * and they and their directory are removed even if we are killed. */
#pragma once

#include <sys/types.h>

#include <redlock/redlock.h>

/* The address of a socket has room for 107 bytes. */
enum { SERVERS_DIRECTORY_SIZE = 96 };

struct servers {
    uint32_t count;
    char directory[SERVERS_DIRECTORY_SIZE];
    pid_t pids[REDLOCK_NODES_MAX];
    pid_t helper;
    int lifeline; /* they end when every copy of this is closed */
};

/* With `count` set. Returns 0 when all take connections, or else says why not and returns the exit
 * status. */
int servers_start(struct servers *servers);

/* Returns when they and their files are gone. */
void servers_stop(const struct servers *servers);

struct server_file {
    char path[SERVERS_DIRECTORY_SIZE + sizeof "/255.sock"];
};
struct server_file server_socket(const struct servers *servers, uint32_t index);
