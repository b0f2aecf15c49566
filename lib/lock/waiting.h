/* Waiting in turn. The nodes' queues only decide who tries next: exclusion never rests on them.
 *
 * The first waiter of a line makes a plain attempt. If that fails it reads the highest ticket,
 * gives the next one to all in its line that have none, and claims, which joins the queues. It
 * claims again when a quorum offers it the key, or else on a timer. */
#pragma once

#include "lock/lock.h"

/* Leaves the lock in LOCK_BEHIND unless it is the first of its line. False without memory. */
bool waiting_begin(struct lock *lock);

/* The first of its line, or NULL if nobody waits for the key. */
struct lock *waiting_first(const struct locks *locks, struct span key);

/* A reader that comes right after another does not stand behind it, but tries at the same time:
 * when both are new, and when that one has won. If it fails, it falls back to its place. */
void waiting_bring_readers(struct lock *lock);
void waiting_fall_back(struct lock *lock);

/* It leaves its line, if it is in one, but not the nodes' queues. */
void waiting_end(struct lock *lock);

/* It keeps its ticket and its place in the line. */
void waiting_leave_queues(struct lock *lock);

/* Starts a round for tickets if one is due, and returns whether it did. If not, it uses up the
 * offers, and an attempt must start. */
bool waiting_start(struct lock *lock, int64_t now_ns);

/* Returns whether the round for tickets is over. */
bool waiting_judge_tickets(struct lock *lock, int64_t now_ns);

/* After a failed attempt. It comes before the token is given back, or a waiter that is about to
 * step aside would be offered the key. */
void waiting_plan(struct lock *lock, int64_t now_ns);
int64_t waiting_pause_end_ns(const struct lock *lock);

/* A node says that it keeps `key` for one of our waiters. */
void waiting_offered(struct locks *locks, uint32_t node, struct span key);

/* We have begun to hear a node's offers, and may have missed some. */
void waiting_listening(struct locks *locks);
