/* Readers on one node that keeps copies. The key and the set of readers are evicted apart, and only
 * the key has a copy. A is a writer and B a reader, and another reader comes and goes.
 *
 * Bounds: B's and A's TTL is 3 ticks, and the other reader's is 1 to 3. Evictions have no limit.
 * The ledger stays, and a round is one step; eviction.pml has the rest. */
#include "common.pml"

#define TTL 3
#define SHARED 4

mtype = { STAND_IN, COPY_FOLLOWS_SET, READERS_ALWAYS_COPY };
mtype = { WRITER_AFTER_STAND_IN };

Key key, copy;
byte reader, other, stand_in; /* the set: the ticks that each member has left */
bool had_stand_in;            /* kept only for the goal */

#define longer(x, y) (x > y -> x : y)
#define last_deadline longer(longer(reader, other), stand_in)
#define is_open_to_readers (copy.owner == NOBODY || copy.owner == SHARED)

inline put_back() {
    if :: key.owner == NOBODY -> copy_key(key, copy) :: else fi;
    if
    :: key.owner == SHARED && last_deadline == 0 && applies(STAND_IN) ->
        stand_in = copy.ttl;
        had_stand_in = GOAL != NOTHING
    :: else
    fi
}

/* The key lasts as long as the last of its readers. */
inline set_member(member, ticks) {
    put_back();
    member = ticks;
    key.ttl = last_deadline;
    key.owner = (key.ttl > 0 -> SHARED : NOBODY);
    copy_key(copy, key);
    if :: !applies(COPY_FOLLOWS_SET) && ticks > 0 -> copy.ttl = ticks :: else fi
}

active proctype writer() {
    do
    :: d_step {
        put_back();
        if
        :: key.owner == NOBODY ->
            set_key(key, A, TTL);
            copy_key(copy, key);
            left[A] = TTL;
            become_valid(A);
            reach(WRITER_AFTER_STAND_IN, had_stand_in)
        :: else
        fi
    }
    :: d_step { valid[A] > 0 -> valid[A] = 0; delete_key(key); delete_key(copy) }
    od
}

active proctype both_readers() {
    do
    :: d_step { is_open_to_readers -> set_member(reader, TTL); left[B] = TTL; become_valid(B) }
    :: d_step { is_open_to_readers -> valid[B] = 0; set_member(reader, 0) }
    :: d_step { is_open_to_readers -> set_member(other, 0) }
    :: d_step { is_open_to_readers -> set_member(other, 1) }
    :: d_step { is_open_to_readers -> set_member(other, 2) }
    :: d_step { is_open_to_readers -> set_member(other, TTL) }
    /* A reader that has yet to learn of the copies takes an evicted key for free. */
    :: d_step { !applies(READERS_ALWAYS_COPY) && key.owner == NOBODY ->
        reader = 0; stand_in = 0; other = 1;
        set_key(key, SHARED, 1)
    }
    od
}

active proctype world() {
    do
    :: d_step { delete_key(key) }
    :: d_step { reader = 0; other = 0; stand_in = 0 }
    :: d_step {
        age_clients();
        age_key(key);
        age_key(copy);
        count_down(reader);
        count_down(other);
        count_down(stand_in)
    }
    od
}
