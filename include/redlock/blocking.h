/* redlock for programs that have threads and no libuv loop.
 *
 * A blocking client runs the async one on a thread of its own, which has all signals blocked, so
 * locks are renewed while their holders compute. Any thread may make any of these calls.
 *
 * `error` may be NULL everywhere; it is written only on failure. The options' callbacks
 * run on the client's thread, where calls that would wait for that thread are refused
 * or do nothing. No call is a cancellation point.
 *
 * To a forked child, an inherited client is closed and its locks are lost: calls return
 * REDLOCK_CLOSED or do nothing, and leave the parent alone. The child may open its own.
 */
#ifndef REDLOCK_BLOCKING_H
#define REDLOCK_BLOCKING_H

#include <redlock/redlock.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct redlock_blocking redlock_blocking;
typedef struct redlock_blocking_lock redlock_blocking_lock;

/* Does not wait for the nodes. The caller owns the client, and frees it with
 * redlock_blocking_free. On failure `*client` is NULL. */
REDLOCK_API redlock_status redlock_blocking_open(const redlock_client_options *options,
                                                 redlock_blocking **client, redlock_error *error);

/* Wakes every blocked caller, loses every held lock, and waits until the client's thread has
 * ended. Other threads may still be calling: from now on they get REDLOCK_CLOSED. Release locks
 * first: a later release deletes nothing, and their keys stay until their TTL. */
REDLOCK_API void redlock_blocking_close(redlock_blocking *client);

/* Closes the client if it is open, and frees it. No other thread may pass it to a call from now
 * on. Its locks stay valid until they are released. NULL is ignored. */
REDLOCK_API void redlock_blocking_free(redlock_blocking *client);

/* As redlock_client_set_credentials. */
REDLOCK_API redlock_status redlock_blocking_set_credentials(redlock_blocking *client,
                                                            const char *user, const char *password,
                                                            redlock_error *error);

/* As redlock_client_stats. */
REDLOCK_API redlock_status redlock_blocking_stats(redlock_blocking *client, redlock_stats *stats,
                                                  redlock_error *error);

/* Returns when the lock is held or the acquire has failed. `options` may be NULL. On REDLOCK_OK
 * the caller owns `*lock` and must release it once; otherwise `*lock` is NULL. */
REDLOCK_API redlock_status redlock_blocking_acquire(redlock_blocking *client, const char *name,
                                                    const redlock_options *options,
                                                    redlock_blocking_lock **lock,
                                                    redlock_error *error);

/* As redlock_remaining_ms and redlock_fence. They never wait. */
REDLOCK_API uint64_t redlock_blocking_remaining_ms(const redlock_blocking_lock *lock);
REDLOCK_API uint64_t redlock_blocking_fence(const redlock_blocking_lock *lock);

/* Returns the lock's latest event as soon as that is not `seen`, or when `timeout_ms` is over,
 * which may be 0 or REDLOCK_FOREVER. It starts as REDLOCK_ACQUIRED, and REDLOCK_LOST is returned
 * at once whatever was seen. */
REDLOCK_API redlock_event redlock_blocking_watch(redlock_blocking_lock *lock, redlock_event seen,
                                                 uint64_t timeout_ms);

/* As redlock_extend, and returns its result. */
REDLOCK_API redlock_status redlock_blocking_extend(redlock_blocking_lock *lock, uint64_t ttl_ms,
                                                   redlock_error *error);

/* As redlock_release, and returns its result. It frees the handle, so other threads must have
 * finished with the lock. */
REDLOCK_API redlock_status redlock_blocking_release(redlock_blocking_lock *lock,
                                                    redlock_error *error);

#ifdef __cplusplus
}
#endif

#endif
