/* A plain lock: its states, and the data of each. */
#pragma once

#include "base/jitter.h"
#include "lock/core/handle.h"
#include "lock/core/validity.h"
#include "protocol/format/keys.h"

/* lock.c has the transitions between them. */
enum lock_state {
    LOCK_BEHIND,     /* another waiter of this client is ahead in the line for the key */
    LOCK_PAUSED,     /* between attempts */
    LOCK_QUEUED,     /* for the scheduler to start its next round */
    LOCK_TICKETING,  /* reading the queue's highest ticket */
    LOCK_POLLING,    /* reading who has the key or the slots */
    LOCK_ATTEMPTING, /* trying for a quorum */
    LOCK_SECURING,   /* it has a quorum, and a second round is running */
    LOCK_GRANTED,    /* won, but the owner has not been told */
    LOCK_HELD,       /* valid, and extended or renewed as asked */
    LOCK_LOST,       /* no longer valid; its keys stay until the release */
    LOCK_FAILED,     /* never held, and with nothing left on the nodes */
    LOCK_DETACHING,  /* no longer valid, and swapping its token for the one of a receipt */
    LOCK_RELEASING,  /* waiting for the nodes to confirm the deletes */
    LOCK_RELEASED,   /* with only its completion left to tell */
};

/* wait/waiter.c has the transitions between them. From WAITER_POLL on, it has a ticket. */
enum __attribute__((packed)) waiter_state {
    WAITER_NONE,      /* it is in no line */
    WAITER_NEW,       /* it tries without a ticket */
    WAITER_TICKET,    /* it is to read the tickets */
    WAITER_POLL,      /* its next round is a poll, if its place in the queues stands */
    WAITER_POLL_NOW,  /* and is due as soon as any that is running ends */
    WAITER_CLAIM,     /* its next round is a claim */
    WAITER_CLAIM_NOW, /* and is due at once */
};

/* After a doubtful vote the nodes are polled again, with pauses that grow. */
struct repoll {
    uint32_t count;
    int64_t due_ns; /* or 0 */
};

/* The data of the states up to LOCK_GRANTED. */
struct acquiring {
    int64_t give_up_ns;
    bool tried;    /* an attempt has ended */
    bool is_first; /* in its line */
    struct attempt {
        int64_t start_ns;
        uint64_t wall_ms;    /* at the start */
        uint64_t fence;      /* proposed, or being raised */
        nodeset below_fence; /* granted it with a mark below the fence */
        nodeset refused;     /* would not take the token */
        nodeset opposed;     /* show another's lock */
        nodeset polled;      /* are being asked whether they still do */
        int64_t awake_ns;    /* when it next looks at those that may oppose its quorum, or 0 */
        struct repoll repoll;
        uint32_t blocker_hash; /* of the refusal that has come most often */
        uint16_t blocker_lead; /* over all the others */
        bool accepts_offer;
    } attempt;
    struct split {   /* what tells a split vote from a name that is held */
        nodeset won; /* this and the next: in the latest attempt that was no claim */
        nodeset unanswered;
        nodeset not_awaited; /* by its claims */
        int64_t end_ns;
        struct settling *settling; /* NULL unless it is settling one */
    } split;
    struct waiter {
        enum waiter_state state;
        bool is_far_back;     /* in the queues */
        uint8_t near_misses;  /* claims in a row that won some nodes, and might have won a quorum */
        uint8_t false_offers; /* that it has accepted, and none of which has won */
        int64_t poll_ns;
        int64_t expiry_ns; /* of the key that is in its way */
        int64_t rejoin_ns; /* when its place needs a claim to keep it */
        int64_t accept_ns; /* it follows no offer before then */
    } waiter;
    struct list in_line;
    struct line { /* kept by the first */
        uint32_t length;
        bool has_newcomers; /* its end may need tickets */
        bool has_changed;   /* since its card was written */
        nodeset carded;     /* may have that */
        int64_t carded_ns;
    } line;
    union {
        struct watch {        /* for the rule of wait/key.c */
            nodeset offers;   /* since its latest claim */
            uint32_t changes; /* of holder, since then */
            uint32_t before;  /* a hash of the holder's value at the poll before */
            uint32_t latest;  /* the rest is of the latest poll */
            nodeset open;
            bool is_unchanged;
            bool is_shared;
        } watch;
        struct adoption {
            nodeset barred; /* from voting: the receipt does not name them */
            nodeset healed; /* for which it names its next token alone */
        } adoption;
    };
};

/* The data of LOCK_HELD and LOCK_LOST. */
struct holding {
    int64_t renew_ns;
    int64_t poll_again_ns; /* unless a quorum has shown the key by then; or NEVER */
    int64_t renews_until_ns;
    int64_t rests_until_ns;
    const _Atomic int64_t *whole_heartbeat_ns; /* of what it is part of, or NULL */
    int64_t round_start_ns;
    uint32_t round_ttl_ms;
    struct healing {
        nodeset backers;
        nodeset due;        /* are to get the key back */
        nodeset sent;       /* are being given it */
        nodeset refused;    /* are to be tried again */
        nodeset unanswered; /* may have been given it, at a time that is not known */
        uint32_t lease_round;
        uint32_t retries;
        int64_t lease_start_ns;
        int64_t retry_ns; /* or 0 */
    } healing;
    bool must_poll;  /* a round is due, if only to show where the key is */
    nodeset granted; /* their key has stood since they granted it, with a mark below the fence */
    bool at_risk;
    bool has_met_seal; /* as a reader; forgotten at the round after one with a quorum of yeses */
    enum { EXTEND_NONE, EXTEND_WANTED, EXTEND_FINISHED } extend; /* the owner's own */
    uint32_t extend_ttl_ms;
    uint64_t wanted_fence; /* unless 0, that extend raises the fence instead */
    redlock_status extend_status;
};

/* The data of LOCK_DETACHING. */
struct detaching {
    redlock_receipt_cb on_receipt;
    bool has_begun; /* false if there was no memory */
    nodeset named;  /* by the receipt */
};

struct lock;

/* How a lock is sought: as one key, among a semaphore's slots, or from a receipt. A rule that never
 * waits has only the first two. */
struct rule {
    /* Starts an attempt or a poll. */
    void (*start)(struct lock *lock, int64_t now_ns, uint64_t wall_us);
    /* REDLOCK_PENDING until the attempt is over. */
    redlock_status (*judge_attempt)(struct lock *lock, int64_t now_ns);
    /* After an attempt that has failed. It may bring the next round forward. */
    void (*plan)(struct lock *lock, int64_t now_ns);
    /* Takes an answer to a poll. It may come after the poll is over. */
    void (*take_poll)(struct lock *lock, uint32_t node, const struct answer *answer);
    /* Returns whether the poll is over. If so, it has set the time of the next round. */
    bool (*judge_poll)(struct lock *lock, int64_t now_ns);
    /* When the offers that it has are to be accepted, or NEVER. */
    int64_t (*accept_ns)(struct lock *lock, int64_t now_ns);
    /* Takes an offer or a hint. */
    void (*hear)(struct lock *lock, uint32_t node, enum news news, uint32_t slot);
};

/* What a lock's steps are on the nodes. plain.c has those of each sort of lock. */
struct steps {
    const struct rule *rule;
    enum op first;
    enum op claim;
    enum op undo; /* of an attempt */
    enum op extend;
    enum op heal;
    enum op release;
};

struct lock {
    redlock_lock handle; /* comes first */
    struct locks *locks;
    const struct steps *steps;
    uint32_t ttl_ms;
    uint32_t margin_ms;
    uint64_t max_hold_ms;
    uint32_t min_hold_ms;
    uint32_t heartbeat_ms; /* or 0 */
    uint16_t slots;        /* of its semaphore, or 0 */
    bool renews;
    bool fenced;
    bool is_broken;
    bool needs_no_guard; /* it is adopted only to be released */

    enum lock_state state;
    redlock_status status;
    uint64_t token;    /* of the latest attempt */
    nodeset accepting; /* have yet to answer its CLAIM_ACCEPT */
    validity valid_until_ns;
    struct blocker *blocker; /* NULL unless it knows who is in its way */
    struct search *search;   /* for a slot */
    union {
        struct acquiring acquiring;
        struct holding holding;
        struct detaching detaching;
    };
    char key[]; /* and then the tokens that it adopts, its label and its search, if it has those */
};

/* How many timeouts a first attempt or a release may spend behind others on answering nodes. */
enum { BACKLOG_TIMEOUTS = 30 };

enum { DEFAULT_TTL_MS = 10000 };

/* Timers and the remaining validity both count whole milliseconds. For LOST to come by the end of
 * validity, it is due this much earlier. */
#define LOSS_LEAD_NS (5 * NS_PER_MS / 2)

#define TASK(lock) (&(lock)->handle.task)
#define ROUND(lock) (&(lock)->handle.task.round)
#define TOPIC(lock) (&(lock)->handle.task.round.topic)
#define WAITER(lock) ((const struct waiter *)&(lock)->acquiring.waiter)

static inline bool lock_is_acquiring(const struct lock *lock) {
    return lock->state <= LOCK_GRANTED;
}

/* Takes a lock that is acquiring. */
static inline bool lock_is_waiting(const struct lock *lock) {
    return WAITER(lock)->state != WAITER_NONE;
}

/* Gives it the name by which queues know it, unless it has one. */
static inline void lock_name_waiter(struct lock *lock) {
    if (TOPIC(lock)->waiter == 0) {
        TOPIC(lock)->waiter = ++lock->locks->serial;
    }
}

/* A command about its latest token. */
static inline struct command lock_command(const struct lock *lock, enum op op, uint32_t ttl_ms,
                                          uint64_t fence) {
    const struct topic *topic = TOPIC(lock);
    struct command command = {.op = op,
                              .slot = topic->slot,
                              .token = lock->token,
                              .ttl_ms = ttl_ms,
                              .writer.fence = fence};
    if (topic->is_reader && topic->label != NULL) {
        command.reader.since_ms = topic->label->since_ms;
    }
    return command;
}

void lock_enter(struct lock *lock, enum lock_state state);

/* Makes it LOCK_POLLING, and sends the command to all nodes. */
void lock_poll(struct lock *lock, struct command command, int64_t now_ns);

static inline int64_t lock_timeout_ns(const struct lock *lock) {
    return TASK(lock)->scheduler->timeout_ns;
}

static inline int64_t lock_jitter_ns(const struct lock *lock, int64_t pause_ns) {
    return jitter_ns(&TASK(lock)->scheduler->jitter, pause_ns);
}

static inline int64_t lock_validity_ns(const struct lock *lock, uint32_t ttl_ms) {
    return locks_validity_ns(lock->locks, ttl_ms);
}

static inline int64_t lock_born_before_ns(const struct lock *lock, int64_t start_ns) {
    return lock->needs_no_guard ? NEVER : locks_born_before_ns(lock->locks, lock->ttl_ms, start_ns);
}

static inline int64_t lock_guard_ns(const struct lock *lock) {
    return locks_guard_ns(lock->locks, lock->ttl_ms);
}

/* Takes note if the key that was in its way will outlast its guard. */
void lock_meet_key(const struct lock *lock, uint64_t left_ms);

/* Adds a key in quotes, escaped and cut to a length that suits a log. */
void add_key(struct text *text, const char *noun, struct span key);

/* The same for the key of its latest attempt. */
void lock_add_key(const struct lock *lock, const char *noun, struct text *text);

/* When a quorum of the nodes that could serve its latest round will vote; NEVER if none could. */
int64_t lock_guard_end_ns(const struct lock *lock);
