/* The carried vote, and the overwrite with which a holder puts its key back after a birth.
 *
 * Bounds: NODES nodes (1 or 3), two clients, BIRTHS births (2), and one delayed overwrite for each
 * client. The window of 3 s is 2 ticks. So is each TTL and guard, but A may choose LONG (3) for any
 * attempt. A birth is known at once, and leaves any value in the key, or none.
 *
 * Assumed: B gets no vote while A has a long lease from before a birth. No short guard covers
 * that lease, so it is left to opposition.pml. */
#include "common.pml"

#ifndef NODES
#define NODES 1
#endif
#ifndef BIRTHS
#define BIRTHS 2
#endif
#ifndef LONG
#define LONG 3
#endif
#define SHORT 2
#define WINDOW 2

mtype = { ONLY_BACKERS, AGE_AT_START, SAME_NONCE, WITHIN_WINDOW, NEVER_SHORTENS, SLOW_VOTE_ASKS_AGAIN };
mtype = { KEPT_PAST_STALE_KEY };

typedef Overwrite {
    byte owner = NOBODY;
    byte node;
    bool nonce_is_same;
    byte end /* the ticks until the validity that it names is over */
}

Key key[NODES];
byte age[NODES] = LONG;
byte births;
Overwrite overwrite[2];
bool has_overwritten; /* kept only for the goal */

byte ttl[2] = SHORT;
byte voters[2];    /* past the guard at the start of the round, and not born since */
byte counted[2];
byte asked_again[2]; /* in the second round of an attempt: those that counted for the first */
byte backers[2];   /* counted for the running lease */
byte too_young[2]; /* said yes inside the guard, which only a broken variant notes */

/* Whether A's round and its lease are long, and began before a birth. */
bool round_outlasts_guard, lease_outlasts_guard;

#define is_opposed (me == B && (round_outlasts_guard || lease_outlasts_guard))

/* A slow attempt could otherwise make a backer of a node that was born twice since its vote, and
 * that B counted in between. B's late overwrite would then name the right nonce. */
#define must_ask_again (valid[me] == 0 && ttl[me] - left[me] >= SHORT && asked_again[me] == 0 && \
                        applies(SLOW_VOTE_ASKS_AGAIN))

#define is_backer(n) (has(backers[me], n) || !applies(ONLY_BACKERS))

inline end_round(who) {
    left[who] = 0;
    voters[who] = 0;
    counted[who] = 0;
    asked_again[who] = 0;
    too_young[who] = 0;
    round_outlasts_guard = round_outlasts_guard && who != A
}

inline drop(o) {
    o.owner = NOBODY; o.node = 0; o.nonce_is_same = false; o.end = 0
}

inline retire(who) {
    valid[who] = 0;
    backers[who] = 0;
    ttl[who] = SHORT;
    lease_outlasts_guard = lease_outlasts_guard && who != A;
    end_round(who);
    disown(overwrite[who], who);
    for (i : 0 .. NODES - 1) { disown(key[i], who) };
    i = 0
}

inline ask(n) {
    if
    :: d_step { left[me] > 0 && valid[me] == 0 && key[n].owner == NOBODY && !is_opposed &&
                asked_again[me] == 0 ->
        set_key(key[n], me, ttl[me]);
        counted[me] = counted[me] | voters[me] & only(n);
        too_young[me] = (applies(AGE_AT_START) -> 0 : too_young[me] | only(n))
    }
    :: d_step { has(asked_again[me] & voters[me] & ~counted[me], n) && key[n].owner == me ->
        counted[me] = counted[me] | only(n)
    }
    :: d_step { has(too_young[me], n) && age[n] >= ttl[me] -> counted[me] = counted[me] | only(n) }
    :: d_step { left[me] > 0 && valid[me] > 0 && key[n].owner == me && !has(counted[me], n) ->
        key[n].ttl = ttl[me];
        counted[me] = counted[me] | (has(voters[me], n) || is_backer(n) -> only(n) : 0)
    }
    :: d_step { valid[me] > 0 && key[n].owner == NOBODY && !is_backer(n) -> /* a heal */
        set_key(key[n], me, ttl[me])
    }
    :: d_step { valid[me] > 0 && is_backer(n) && age[n] < WINDOW && overwrite[me].owner == NOBODY ->
        overwrite[me].owner = me;
        overwrite[me].node = n;
        overwrite[me].nonce_is_same = true;
        overwrite[me].end = valid[me]
    }
    fi
}

active [2] proctype client() {
    do
    :: d_step { me == A && is_idle(A) -> ttl[A] = LONG }
    :: d_step { left[me] == 0 ->
        left[me] = ttl[me];
        for (i : 0 .. NODES - 1) { voters[me] = voters[me] | (age[i] >= ttl[me] -> only(i) : 0) };
        i = 0
    }
    :: ask(0)
#if NODES == 3
    :: ask(1)
    :: ask(2)
#endif
    :: d_step { 2 * size(counted[me]) > NODES && must_ask_again ->
        asked_again[me] = counted[me];
        counted[me] = 0
    }
    :: d_step { 2 * size(counted[me]) > NODES && !must_ask_again ->
        reach(KEPT_PAST_STALE_KEY, has_overwritten && (counted[me] & ~voters[me]) != 0);
        backers[me] = counted[me];
        if :: me == A -> lease_outlasts_guard = round_outlasts_guard :: else fi;
        become_valid(me);
        end_round(me)
    }
    :: d_step { retire(me) } /* It releases, or gives up. */
    od
}

/* An overwrite whose end has passed is dropped by the tick; succession.pml shows why. */
inline arrive(o) {
    if
    :: (o.nonce_is_same || !applies(SAME_NONCE)) &&
       (age[o.node] < WINDOW || !applies(WITHIN_WINDOW)) &&
       (key[o.node].owner != o.owner || key[o.node].ttl < o.end || !applies(NEVER_SHORTENS)) ->
        has_overwritten = GOAL != NOTHING && key[o.node].owner == STALE && o.owner != STALE;
        set_key(key[o.node], o.owner, o.end)
    :: else
    fi;
    drop(o)
}

inline lose_or_clean_up(n) {
    if
    :: atomic { births < BIRTHS ->
        if
        :: skip
        :: delete_key(key[n])
        :: set_key(key[n], STALE, LONG)
        :: !is_idle(A) -> set_key(key[n], A, 1)
        :: !is_idle(B) -> set_key(key[n], B, 1)
        fi;
        d_step {
            births++;
            age[n] = 0;
            round_outlasts_guard = ttl[A] > SHORT && left[A] > 0;
            lease_outlasts_guard = ttl[A] > SHORT && valid[A] > 0;
            for (i : A .. B) {
                voters[i] = voters[i] & ~only(n);
                overwrite[i].nonce_is_same = overwrite[i].nonce_is_same && overwrite[i].node != n
            };
            i = 0
        }
    }
    :: d_step { key[n].owner == STALE -> delete_key(key[n]) }
    fi
}

inline age_client(who) {
    count_down(overwrite[who].end);
    if :: overwrite[who].end == 0 -> drop(overwrite[who]) :: else fi;
    if
    :: valid[who] == 0 && (backers[who] != 0 || left[who] == 0) -> retire(who)
    :: valid[who] > 0 && left[who] == 0 -> end_round(who)
    :: else
    fi
}

active proctype world() {
    do
    :: d_step { overwrite[A].owner != NOBODY -> arrive(overwrite[A]) }
    :: d_step { overwrite[B].owner != NOBODY -> arrive(overwrite[B]) }
    :: lose_or_clean_up(0)
#if NODES == 3
    :: lose_or_clean_up(1)
    :: lose_or_clean_up(2)
#endif
    :: d_step {
        age_clients();
        age_client(A);
        age_client(B);
        for (i : 0 .. NODES - 1) { age_key(key[i]); count_up(age[i], LONG) };
        i = 0
    }
    od
}
