/* One question that a lock puts to the nodes, and the count of their answers. */
#pragma once

#include "quorum/nodes.h"

struct round {
    uint32_t id;
    enum op op;
    uint32_t ttl_ms;
    bool running; /* not yet decided; late answers are recorded all the same */
    bool won;
    int64_t start_ns;
    int64_t deadline_ns;
    int64_t cutoff_ns; /* only nodes born before this vote */
    nodeset reachable; /* could be asked, and has not failed since */
    nodeset voters;    /* not known to be inside the restart guard */
    nodeset pending;
    nodeset yes;
    nodeset no;
    uint64_t highest;    /* number among the yeses */
    uint64_t soonest_ms; /* lowest non-zero number among the noes */
    uint8_t causes[REDLOCK_NODES_MAX];
};

enum verdict { ROUND_OPEN, ROUND_WON, ROUND_LOST };

/* Replaces the lock's round. Nothing is sent yet. */
void round_open(redlock_lock *lock, enum op op, int64_t now_ns, int64_t deadline_ns,
                int64_t cutoff_ns);

/* Whether the reachable nodes could win it. */
bool round_is_winnable(const redlock_lock *lock);

/* Sends the round's command to the reachable nodes. */
void round_send(redlock_lock *lock, uint32_t ttl_ms, uint64_t number);

/* Sends one command about the lock to one node, and reserves a slot for each cleanup that it
 * makes necessary. False without memory. */
bool round_send_to(redlock_lock *lock, uint32_t node, const struct command *command);

/* Sends a cleanup into the slot reserved for it, if the node is `wanted`, or frees that slot. */
void round_clean_up(redlock_lock *lock, const struct command *command, nodeset reserved,
                    nodeset wanted);

void round_record(redlock_lock *lock, uint32_t node, struct answer answer);

/* The nodes whose answer is still worth waiting for. */
nodeset round_awaited(const redlock_lock *lock, int64_t now_ns);

/* Ends the round once a quorum of the `eligible` has said yes, or no longer can. */
enum verdict round_judge(redlock_lock *lock, nodeset eligible, int64_t now_ns);

/* Ends the round, and gives the nodes that are not waited for their cause. */
void round_end(redlock_lock *lock, int64_t now_ns);

/* Why a lost round was lost: REDLOCK_BUSY if a quorum of voters was there. */
redlock_status round_failure(const redlock_lock *lock, int64_t now_ns);
