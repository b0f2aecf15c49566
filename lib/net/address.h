/* The node list, as people write it. */
#pragma once

#include "base/text.h"

enum { HOST_SIZE = 256, LABEL_SIZE = 300 };

struct credentials {
    char *user;     /* NULL for the default user */
    char *password; /* NULL for none */
    bool logs_in;
};

struct address {
    bool is_path; /* of a Unix socket */
    bool tls;
    char host[HOST_SIZE]; /* or the path */
    uint16_t port;
    uint32_t database;
    struct credentials credentials;
    char label[LABEL_SIZE]; /* printable, and without the credentials */
};

struct address_list {
    uint32_t count;
    struct address addresses[REDLOCK_NODES_MAX];
};

/* `user` and `password`, which may be NULL, serve the entries that have none. An error gives an
 * entry's position and never its text: any part of a broken one might be a password. */
redlock_status address_list_parse(struct address_list *list, const char *text, const char *user,
                                  const char *password, redlock_error *error);
void address_list_destroy(struct address_list *list);

/* NULL and "" both mean none. False without memory; destroy the copy either way. */
bool credentials_copy(struct credentials *copy, const char *user, const char *password);
void credentials_destroy(struct credentials *credentials);
