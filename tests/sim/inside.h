/* The little that the simulator's checks need to know of a client's insides. */
#pragma once

#include "client/client.h"
#include "lock/lock.h"

/* The token that a lock has out on the nodes, or "". */
static inline const char *inside_token(const redlock_lock *lock, char token[TOKEN_LENGTH + 1]) {
    keyspace_token(&client_of(lock->core)->keyspace, lock->token, token);
    token[lock->stakes != 0 ? TOKEN_LENGTH : 0] = '\0';
    return token;
}

static inline bool inside_owns(const redlock_client *client, const char *token) {
    return memcmp(token, client->keyspace.id, CLIENT_ID_LENGTH) == 0;
}

/* How many of the client's commands the node has yet to answer. */
static inline uint32_t inside_backlog(const redlock_client *client, uint32_t node) {
    return client->core.roster.nodes[node].pipeline.count;
}

static inline bool inside_is_open(const redlock_client *client) {
    return client != NULL && client->state == CLIENT_OPEN;
}
