/* The options of a lock and of a client, for both the async and the blocking API. A call copies the
 * options and their strings, so they need to last only until it returns. */
#ifndef REDLOCK_OPTIONS_H
#define REDLOCK_OPTIONS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The options of a lock */

/* Zero means the default. */
typedef struct redlock_options {
    size_t size;          /* set by the macros below */
    uint64_t ttl_ms;      /* 10 ms to 30 days; default 10,000 */
    uint64_t wait_ms;     /* default: try once. REDLOCK_FOREVER waits without a limit. Settling a
                           * vote that callers have split may add up to the client's timeout */
    bool renew;           /* extend by the TTL, about every quarter of it */
    bool fence;           /* get a fence, also known as a fencing token */
    uint64_t max_hold_ms; /* stop renewing after this long; default: never */
    uint64_t margin_ms;   /* AT_RISK fires with this much left; default: a third of the TTL.
                           * Less than the TTL, and with `renew` at most 60% of it */
    size_t name_length;   /* for a name that holds NUL bytes; default: strlen(name) */

    /* Up to 256 bytes that tell others who holds the lock; default: the client's owner; "" for
     * none. A lock that has one, or that waits, learns who is in its way: see redlock_describe. */
    const char *owner;
    /* A release before this much has passed since the grant leaves the name resting until then, so
     * that nobody repeats the work. At most 30 days. A crash or a restart can cut it short. */
    uint64_t min_hold_ms;
    uint32_t slots; /* take one slot of a semaphore that has this many, from 1 to 1,024 */
    bool shared; /* as a reader, beside other readers; not with `fence`, `slots` or `min_hold_ms` */
    bool reentrant; /* for redlock_blocking_acquire alone */

    /* Take so many of the semaphore's slots, all or none; default: one. As for a group, one handle
     * stands for all. */
    uint32_t permits;
    /* With `renew`: renew only while the grant or the latest redlock_heartbeat is at most this old.
     * So a holder that hangs gets AT_RISK and then LOST, with REDLOCK_NO_HEARTBEAT. */
    uint64_t heartbeat_ms;
} redlock_options;

/* In C, pass REDLOCK_OPTIONS(.ttl_ms = 5000) straight to a call. In C or C++, start a variable with
 * REDLOCK_OPTIONS_INIT and then set its fields. */
#define REDLOCK_OPTIONS(...) (&(redlock_options){.size = sizeof(redlock_options), __VA_ARGS__})
#define REDLOCK_OPTIONS_INIT REDLOCK_SIZED_(redlock_options)

/* ---- The options of a client, and the callbacks among them */

typedef enum redlock_log_level REDLOCK_OPEN_ENUM {
    REDLOCK_LOG_INFO = 0,
    REDLOCK_LOG_WARNING = 1, /* a node is out, a feature is degraded, or a lock was lost */
    REDLOCK_LOG_ERROR = 2,   /* there is no quorum */
    REDLOCK_LOG_UNSAFE = 3   /* locking works, but the setup could let in a second holder */
} redlock_log_level;

/* `line` lasts for the call. It is printable ASCII and holds no password or token. */
typedef void (*redlock_log_cb)(redlock_log_level level, const char *line, void *data);
typedef void (*redlock_quorum_cb)(bool has_quorum, void *data);
typedef void (*redlock_ready_cb)(bool ready, void *data);
typedef void (*redlock_close_cb)(void *data);

typedef enum redlock_outcome REDLOCK_OPEN_ENUM {
    REDLOCK_OUTCOME_RELEASED = 0,
    REDLOCK_OUTCOME_DETACHED = 1,
    REDLOCK_OUTCOME_LOST = 2,
    REDLOCK_OUTCOME_FAILED = 3,
    REDLOCK_OUTCOME_CANCELLED = 4 /* released before it was granted */
} redlock_outcome;

/* Any thread may call this. It returns a static string, such as "released". */
REDLOCK_API const char *redlock_outcome_name(redlock_outcome outcome);

/* A lock that has ended. The library owns it, and it lasts for the callback. */
typedef struct redlock_ending {
    size_t size;      /* as the running library has it; read no field beyond that */
    const char *name; /* any bytes, with no final NUL; for a group, the first of its names */
    size_t name_length;
    const char *owner; /* "" for none */
    uint64_t fence;    /* 0 for none */
    uint64_t wait_us;  /* from the call to the grant, or to its end if there was none */
    uint64_t hold_us;
    redlock_outcome outcome;
    redlock_status status; /* why it failed or was lost, or how its release or detach went */
} redlock_ending;

typedef void (*redlock_ending_cb)(const redlock_ending *ending, void *data);

/* Zero or NULL means the default. Only `nodes` is required. */
typedef struct redlock_client_options {
    size_t size; /* set by the macros below */

    /* Up to 31 of redis://[user:password@]host[:port][/db], rediss://..., unix:///path[?db=N] or
     * host[:port], separated by commas or white space. A node can also be a Sentinel group,
     * redis+sentinel://[user:password@]host[:port][,host[:port]...]/NAME[/db]. Or the whole list is
     * a cluster, redis+cluster://[user:password@]host[:port][,host[:port]...], which becomes three
     * nodes. With TLS these start with rediss+. */
    const char *nodes;
    const char *prefix;      /* put before every name; at most 256 bytes, and in a cluster no "{" */
    const char *user;        /* for nodes whose URL names none */
    const char *password;    /* for nodes whose URL has none */
    const char *client_name; /* shown by CLIENT LIST; default "redlock" */

    const char *tls_ca_file;     /* default: the system's trust store */
    const char *tls_cert_file;   /* a client certificate, in PEM */
    const char *tls_key_file;    /* default: the key is in tls_cert_file */
    const char *tls_server_name; /* the name to send and verify; default: each node's host */
    bool tls_skip_verify;

    /* A node that may have lost keys has no vote for the guard, which should cover the longest TTL
     * that anyone uses for the name. Default: each lock's own TTL. It is never below 3 s. New nodes
     * need no wait after redlock_init_nodes. With the guard off, any loss of keys can let in a
     * second holder. */
    bool restart_guard_off;
    uint64_t restart_guard_ms;

    /* The longest wait for a round of replies, from 10 ms to 1 hour; default 1,000. A node that is
     * silent for half of it is passed over until it answers. An attempt whose majority includes a
     * node that has lately restarted may wait as long again for the other nodes. */
    uint64_t timeout_ms;
    uint32_t drift_ppm; /* how far clock rates may differ; default 100,000 (10%), at most 250,000 */
    uint32_t max_locks; /* handles alive at once; default 1,000,000 */

    redlock_log_cb on_log;       /* default: silence */
    redlock_quorum_cb on_quorum; /* a quorum of usable nodes was gained or lost; none at first */
    void *data;                  /* passed to these two, to on_ready and to on_ending */

    /* The client has become ready, or ceased to be; it is not at first. Ready means that a quorum
     * of usable nodes is past the restart guard, so a free name can be had. Unless restart_guard_ms
     * is set, that is the guard of the longest TTL asked of this client so far, or of the default
     * TTL before any has been. */
    redlock_ready_cb on_ready;
    const char *owner; /* for locks that name none; default: none */

    /* For a tool that only tries a node list, as redlock doctor does. Other clients are not told of
     * its list, so its locks may overlap theirs unnoticed. */
    bool leaves_no_note;

    /* The sentinels' own login. Without one, a sentinel that wants a password is given the login of
     * its group's servers. */
    const char *sentinel_user;
    const char *sentinel_password;

    /* Called once for each lock: after its FAILED or LOST, or else when the nodes have answered its
     * release or detach. */
    redlock_ending_cb on_ending;

    /* For sentinels and cluster nodes that announce addresses which the client cannot reach, as in
     * a container. It is a list of HOST:PORT=HOST:PORT, or of HOST=HOST for every port, with the
     * announced address on the left. The addresses in `nodes` are used as they are. */
    const char *address_map;
} redlock_client_options;

/* In C, pass REDLOCK_CLIENT_OPTIONS(.nodes = "a,b,c") straight to a call. In C or C++, start a
 * variable with REDLOCK_CLIENT_OPTIONS_INIT and then set its fields. */
#define REDLOCK_CLIENT_OPTIONS(...)                                                                \
    (&(redlock_client_options){.size = sizeof(redlock_client_options), __VA_ARGS__})
#define REDLOCK_CLIENT_OPTIONS_INIT REDLOCK_SIZED_(redlock_client_options)

#ifdef __cplusplus
}
#endif

#endif
