/* Everything that a client can ask of a node. A new operation takes a name here, a row in
 * operations.c, and its Lua file in scripts/. */
#pragma once

#include "protocol/reply.h"

/* Packed, since a client may have millions of commands. */
enum __attribute__((packed)) op {
    OP_SET,    /* take a free key */
    OP_FENCED, /* the same, and raise the fence mark to the command's number */
    OP_TAKE,   /* either of those for a lock with a label, which learns who is in its way */
    OP_CLAIM,  /* join the queue, and take the key as above if it is our turn */
    OP_RAISE,  /* raise the fence mark where the token still stands */
    OP_EXTEND,
    OP_RELABEL, /* extend, and bring the label up to date */
    OP_HEAL,    /* put a held lock's key and fence mark back */
    OP_RELEASE,
    OP_REST,  /* release, and keep the key closed for the TTL, if there is one */
    OP_SAVE,  /* extend a receipt's lock, or put it back with the command's token */
    OP_ADOPT, /* extend a receipt's lock, and put the command's token in its place */
    OP_UNDO_ADOPT,
    OP_TICKET,     /* read the queue's highest ticket; with the flag, give out the next */
    OP_LEAVE,      /* leave the queue */
    OP_CARD,       /* say who waits in this client's line, or with no text that nobody does */
    OP_LOOK,       /* read who has the key, and the highest ticket */
    OP_LOOK_AGAIN, /* the same for a key that opposes an attempt, which may have gone with a birth
                    */

    /* A reader's forms of those. */
    OP_SHARE,
    OP_SHARE_CLAIM,
    OP_SHARE_EXTEND,
    OP_SHARE_HEAL,
    OP_SHARE_RELEASE,

    /* These are for a semaphore's queue. */
    OP_VACANCY,  /* read as many slots as the number says, from the command's; surely with the flag
                  */
    OP_JOIN,     /* the same, and join the queue */
    OP_HAND_OUT, /* offer a free slot to the first waiter */
    OP_ACCEPT,   /* take a slot that is free or offered, and leave the queue */
    OP_LEAVE_POOL, /* leave the queue, and pass on an offer of the command's slot */

    /* These are for the roster of a set of partitions. */
    OP_ROSTER,   /* read it, unless it has the version in the command's number */
    OP_ANNOUNCE, /* put the member's record in, and then do the same */
    OP_WITHDRAW,

    OP_INSPECT,
    OP_GLANCE, /* read just enough to tell a change of holder; with the flag, the time left too */
    OP_SEAL,  /* break the lock whose digest is the command's number; with the flag, seal a free key
               */
    OP_EVICT, /* delete it */
    OP_QUEUE, /* read who waits */
    OP_SCAN,  /* find a page of keys, from the cursor in the command's number; with the flag, of any
                 type */
    OP_SIFT,  /* say whether a key is of the sort in the command's number; with a TTL, give it that
               */
    OP_TRACE, /* say whether a key shows a grant; with the flag, also by another library */
    OP_SLOTS, /* find a page of a semaphore's slots that are taken, from the command's */
    OP_SURVEY, /* read all the fence marks */
    OP_CARRY,  /* raise the fence marks to those that stand in place of a key */
};

/* A key that a script touches. All are declared in KEYS: first one sort for each command of the
 * batch, then the next sort, and last the fence marks if any command has a fence. */
enum key {
    KEY_END,
    KEY_OWN,
    KEY_QUEUE,
    KEY_READERS,
    KEY_TRIAL,
    KEY_LINE_QUEUE, /* the same as KEY_QUEUE, but for a slot that of its semaphore */
    KEY_CARDS,      /* of that queue */
    KEY_SLOTS,      /* as many as the command's number, from the command's */
    KEY_MARKS,
    KEY_NOTES,
};

/* An argument of a call, after the size of its batch. The last three stand once in it, and the
 * others once for each command. */
enum field {
    FIELD_END,
    FIELD_LINE,    /* what the queue is for: the key, or a slot's pool */
    FIELD_PATTERN, /* the key, as a glob in which the prefix is literal */
    FIELD_MARKS,   /* as text, which stands in the place of the topic's key */
    FIELD_TOKEN,
    FIELD_VALUE, /* the token, and the label if there is one, with the command's number as its fence
                  */
    FIELD_READER, /* the same, with the command's number as the label's time */
    FIELD_LABEL,  /* its text alone */
    /* A receipt's tokens follow the topic's key. See enum takes for the first and the last. */
    FIELD_OLD_TOKEN,
    FIELD_NEXT_TOKEN,
    FIELD_KEPT_TOKEN,
    FIELD_TTL,
    FIELD_SLOT,       /* of the fence mark */
    FIELD_FIRST_SLOT, /* of a semaphore */
    FIELD_PARTITIONS, /* their number */
    FIELD_NUMBER,
    FIELD_FLAG,
    FIELD_WAITER,
    FIELD_TICKET,
    FIELD_LAST_TICKET,
    FIELD_CLAIM,
    FIELD_USHER,
    FIELD_TOKENS, /* of all its commands, with a space between them */
    FIELD_FIRST_NUMBER,
    FIELD_LAST_NUMBER,
};

/* What a command can leave on a node, for a later cleanup to remove. */
enum residue { RESIDUE_TOKEN, RESIDUE_WAITER, RESIDUES };

/* The parts of an answer to OP_INSPECT. The last three are text. */
enum seen {
    SEEN_STATE,
    SEEN_LEFT_MS,
    SEEN_WAITERS,
    SEEN_DIGEST,
    SEEN_VERDICT,
    SEEN_SINCE_MS,
    SEEN_SLOTS,
    SEEN_NAMES,
    SEEN_READERS,
    SEEN_TOKEN,
    SEEN_OWNER,
    SEEN_FENCE,
    SEEN_FIELDS,
};

/* A full batch takes about a millisecond of the server's time. */
enum { BATCH_MAX = 256, KEYS_MAX = 4, FIELDS_MAX = 9 };

/* REDLOCK_NODE_OK is a yes, TAKEN and ABSENT are a no, and any other cause is a failure. */
struct answer {
    redlock_cause cause;
    uint64_t number;    /* see the operation's `read` */
    uint64_t left_ms;   /* of another's key that it met, or 0 if unknown */
    uint32_t digest;    /* of the value that a look saw, or 0 if the key is open */
    bool is_far_back;   /* in the queue, which has a crowd ahead of this waiter */
    bool is_unqueued;   /* the queue lacks this waiter */
    bool is_new_queue;  /* this waiter has made it */
    bool is_key_denied; /* by the ACL, so the script did not run */
    struct span text;   /* a refusal's "VERDICT SINCE OWNER", a value, or the signs of slots */
    struct reply reply; /* of a yes or a no; it lasts for the call */
};

struct operation {
    struct span script;              /* none for OP_SET, which is a plain command */
    enum key keys[KEYS_MAX + 1];     /* it does what it can without any but the first */
    bool raises_marks;               /* to the command's number, unless that is 0 */
    enum field head[FIELDS_MAX + 1]; /* the script's first arguments */
    enum field item[FIELDS_MAX + 1]; /* and then these, for each command of the batch */
    bool expects_denial;             /* a key that the ACL denies is just not ours */
    bool names_keys;                 /* in its answer */
    bool leaves[RESIDUES];
    bool votes;     /* its answer counts only by the node's age: see protocol/votes.h */
    bool cleans_up; /* it is sent to any node, and again after a reconnect, until it is answered */
    uint32_t load;  /* for an observer's: how many of a batch's BATCH_MAX places each takes */
    uint32_t batch_max; /* for a lock's that is slow to run; otherwise 0 */
    /* Fills in an answer that is a yes so far. False if no server would give this reply. */
    bool (*read)(struct answer *answer);
};

extern const struct operation operations[];
