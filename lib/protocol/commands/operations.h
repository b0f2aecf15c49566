/* Everything that a client can ask of a node. A new operation takes a name here, a row in
 * operations.c, and its Lua file in scripts/. */
#pragma once

#include "protocol/wire/reply.h"
#include "protocol/wire/script.h"

/* Packed, since a client may have millions of commands. */
enum __attribute__((packed)) op {
    OP_SET,    /* take a free key */
    OP_FENCED, /* the same, and raise the fence mark */
    OP_TAKE,   /* either of those for a lock with a label, which learns who is in its way */
    OP_CLAIM,  /* join the queue, and take the key as above if it is our turn */
    OP_RAISE,  /* raise the fence mark where the token still stands */
    OP_EXTEND,
    OP_RELABEL, /* extend, and bring the label up to date */
    OP_HEAL,    /* put a held lock's key and fence mark back */
    OP_RELEASE,
    OP_REST,  /* release, and keep the key closed for the TTL, if there is one */
    OP_FIND,  /* show that a receipt's lock stands, and leave its expiry */
    OP_SAVE,  /* extend a receipt's lock, or put it back with the command's token */
    OP_ADOPT, /* extend a receipt's lock, and put the command's token in its place */
    OP_UNDO_ADOPT,
    OP_NOTE_TTL,     /* note a TTL in the ledger: see lock/attempt/opposition.h */
    OP_TICKET,       /* read the queue's highest ticket */
    OP_LEAVE,        /* leave the queue */
    OP_CARD,         /* say who waits in this client's line, or with no text that nobody does */
    OP_POLL_SPLIT,   /* read who has the key, and the highest ticket */
    OP_POLL_REFUSER, /* the same as a vote, for a key that opposes an attempt */

    /* A reader's forms of those. */
    OP_SHARE,
    OP_SHARE_CLAIM,
    OP_SHARE_EXTEND,
    OP_SHARE_HEAL,
    OP_SHARE_RELEASE,

    /* These are for a semaphore's queue. */
    OP_VACANCY,    /* read which slots are free */
    OP_JOIN,       /* the same, and join the queue */
    OP_HAND_OUT,   /* offer a free slot to the first waiter */
    OP_ACCEPT,     /* take a slot that is free or offered, and leave the queue */
    OP_LEAVE_POOL, /* leave the queue, and pass on an offer of the command's slot */

    /* These are for the roster of a set of partitions. */
    OP_ROSTER,   /* read it, unless it has the version that the member knows */
    OP_ANNOUNCE, /* put the member's record in, and then do the same */
    OP_WITHDRAW,

    OP_INSPECT,
    OP_POLL,   /* read just enough to tell a change of holder */
    OP_SEAL,   /* break a holder's lock */
    OP_EVICT,  /* delete it */
    OP_QUEUE,  /* read who waits */
    OP_SCAN,   /* find a page of keys */
    OP_SIFT,   /* say whether a key is of the sort that is sought; with a TTL, give it that */
    OP_TRACE,  /* say whether a key shows a grant */
    OP_SLOTS,  /* find a page of a semaphore's slots that are taken */
    OP_SURVEY, /* read all the fence marks */
    OP_CARRY,  /* raise the fence marks to those in the topic's text */
};

/* A key that a script touches. All are declared in KEYS: first one sort for each command of the
 * batch, then the next sort, and last the ledger if the call needs it. */
enum key {
    KEY_END,
    KEY_OWN,
    KEY_QUEUE,
    KEY_STATE,
    KEY_TRIAL,
    KEY_LINE_QUEUE, /* the same as KEY_QUEUE, but for a slot that of its semaphore */
    KEY_CARDS,      /* of that queue */
    KEY_SLOTS,      /* the command's `slots.count`, from its `slot` on */
    KEY_LEDGER,
    KEY_NOTES,
};

/* An argument of a call, after the size of its batch. */
enum field {
    FIELD_END,
    FIELD_LINE,    /* what the queue is for: the key, or a slot's pool */
    FIELD_PATTERN, /* the key, as a glob in which the prefix is literal */
    FIELD_TOKEN,
    FIELD_TOKENS, /* of the whole batch, with a space between them */
    FIELD_VALUE,  /* the token, and the label if there is one */
    FIELD_READER, /* the same for a reader */
    FIELD_TEXT,   /* of the label */
    /* A receipt's tokens follow the topic's key. See enum takes for the first and the last. */
    FIELD_OLD_TOKEN,
    FIELD_NEXT_TOKEN,
    FIELD_KEPT_TOKEN,
    FIELD_WAITER,

    /* The rest are numbers. First come those that are worked out. */
    FIELD_BUCKET,       /* of the key's fence mark */
    FIELD_LOWEST_FENCE, /* this and the next: of the batch */
    FIELD_HIGHEST_FENCE,
    FIELD_TICKET,
    FIELD_LAST_TICKET,
    FIELD_IS_USHER,

    /* These are read from struct command as they are. */
    FIELD_TTL_MS,
    FIELD_FENCE,
    FIELD_WALL_MS,
    FIELD_SLOT,
    FIELD_SLOT_COUNT,
    FIELD_PARTITION_COUNT,
    FIELD_VERSION,
    FIELD_DIGEST,
    FIELD_CURSOR,
    FIELD_SOUGHT,
    FIELD_NONCE,
    FIELD_WINDOW_MS,
    FIELD_CLAIM,
    FIELD_RESERVES_TICKET,
    FIELD_NEEDS_TIME,
    FIELD_READS_SLOTS,
    FIELD_SEALS_FREE_KEY,
    FIELD_FINDING,
    FIELD_COUNTS_OTHERS,
    FIELD_FORGETS_LISTS,
    FIELD_CARRY_NONCE,
};

/* What a command can leave on a node, for a later cleanup to remove. */
enum residue { RESIDUE_TOKEN, RESIDUE_WAITER, RESIDUES };

/* The parts of an answer to OP_INSPECT. The last three are text. */
enum inspected {
    INSPECTED_STATE,
    INSPECTED_LEFT_MS,
    INSPECTED_WAITERS,
    INSPECTED_DIGEST,
    INSPECTED_VERDICT,
    INSPECTED_SINCE_MS,
    INSPECTED_SLOTS,
    INSPECTED_NAMES,
    INSPECTED_READERS,
    INSPECTED_TOKEN,
    INSPECTED_OWNER,
    INSPECTED_FENCE,
    INSPECTED_FIELDS,
};

/* A full batch takes about a millisecond of the server's time. */
enum { BATCH_MAX = 256, KEYS_MAX = 4, FIELDS_MAX = 9 };

/* What an answer says beyond yes or no. It is all that a vote keeps while it waits for its check.
 */
struct result {
    enum {
        RESULT_NONE,
        RESULT_GRANT,
        RESULT_TICKET,
        RESULT_EXTENSION,
        RESULT_REFUSER,
        RESULT_SEAL,
        RESULT_QUEUE,
        RESULT_ROSTER,
        RESULT_MISFIT,
        RESULT_PAGE,
    } kind;
    /* clang-format off */
    union {
        struct { uint64_t mark; } grant;             /* as it was before */
        struct { uint64_t highest; } ticket;         /* in the queue */
        struct { uint64_t code; } extension;         /* EXTENSION_SEALED or EXTENSION_HEALED */
        struct { uint64_t digest; } refuser;         /* as in struct answer */
        struct { bool was_there; } seal;
        struct { uint64_t waiter_count; } queue;
        struct { uint64_t version; } roster;
        struct { uint64_t partition_count; } misfit; /* of the set, or 0 if that is full */
        struct { uint64_t cursor; } page;
    };
    /* clang-format on */
};

/* REDLOCK_NODE_OK is a yes, TAKEN and ABSENT are a no, and any other cause is a failure. */
struct answer {
    redlock_cause cause;
    struct result result;
    uint64_t left_ms;   /* of another's key that it met, or 0 if unknown */
    uint32_t digest;    /* of the value that a poll saw, or 0 if the key is open */
    bool is_far_back;   /* in the queue, which has a crowd ahead of this waiter */
    bool is_unqueued;   /* the queue lacks this waiter */
    bool is_new_queue;  /* this waiter has made it */
    bool is_key_denied; /* by the ACL, so the script did not run */
    struct span text;   /* a refusal's "VERDICT SINCE OWNER", a value, or the codes of slots */
    struct reply reply; /* of a yes or a no; it lasts for the call */
};

struct operation {
    struct script script;            /* none for OP_SET, which is a plain command */
    struct script copying_script;    /* for a node that keeps copies, if it touches a lock's key */
    enum key keys[KEYS_MAX + 1];     /* it does what it can without any but the first */
    bool raises_marks;               /* to the command's fence, unless that is 0 */
    bool needs_ledger;               /* whatever the fence */
    enum field head[FIELDS_MAX + 1]; /* the script's first arguments */
    enum field item[FIELDS_MAX + 1]; /* and then these, for each command of the batch */
    bool expects_denial;             /* a key that the ACL denies is just not ours */
    bool names_keys;                 /* in its answer */
    bool leaves[RESIDUES];
    bool votes;     /* its answer counts only by the node's age: see protocol/commands/session.h */
    bool cleans_up; /* it is sent to any node, and again after a reconnect, until it is answered */
    bool outlasts_round; /* it is still wanted when its task has gone on to a later round */
    /* All shared keys have one value, so no copy would show what a plain form has done. */
    bool is_always_copying;
    uint32_t load;      /* for an observer's: how many of a batch's BATCH_MAX places each takes */
    uint32_t batch_max; /* for a lock's that is slow to run; otherwise 0 */
    /* Fills in an answer that is a yes so far. False if no server would give this reply. */
    bool (*read)(struct answer *answer);
};

extern const struct operation operations[];
