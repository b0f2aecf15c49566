/* A holds with a long TTL, and nodes forget its key. B's guard is too short to cover that, so only
 * the refusal of a node that still has the key keeps B out.
 *
 * Bounds: three nodes and BIRTHS births (1). B's TTL is 1 tick, the hour is 2, and A's TTL is LONG
 * (3). A birth is known at once, and a note, its vote and its check are one step.
 *
 * Assumed: one node that counted for A's lease keeps the key and answers. If A's TTL is over an
 * hour, that node also keeps its ledger. */
#include "common.pml"

#ifndef LONG
#define LONG 3
#endif
#ifndef BIRTHS
#define BIRTHS 1
#endif
#define SHORT 1
#define HOUR 2

mtype = { WAIT_FOR_ALL, LONGEST_TTL, NOTE_WITH_VOTE, NOTE_WITH_RENEWAL, NOTE_OUTLASTS_KEY,
          HOUR_IF_YOUNG, SLOW_VOTE_ASKS_AGAIN, ONE_KEY_SURVIVES, ONE_NOTE_SURVIVES };
mtype = { GRANTED_PAST_STALE_KEY };

Key key[3];
byte note[3]; /* the ticks until the note of A's TTL expires */
byte age[3] = LONG;
byte births;

/* A's round and lease, and those of their nodes that have lost nothing since. */
byte counted, backers, round_survivors, lease_survivors;
byte asked_again; /* in the second round of an attempt: those that counted for the first */

/* B's attempt. */
byte answered;
byte voted_age[3]; /* zero if the node gave no vote */
byte horizon;      /* a quorum is opposed if it needs a node that is younger than this */

#define longer(x, y) (x > y -> x : y)
#define noted_ttl(n) (note[n] > 0 && applies(LONGEST_TTL) -> LONG : SHORT)
#define is_distrusted(n) (age[n] < HOUR && applies(HOUR_IF_YOUNG) || !applies(LONGEST_TTL))
#define is_unopposed(n) (voted_age[n] >= longer(horizon, SHORT))

inline end_round() {
    left[A] = 0; counted = 0; round_survivors = 0; asked_again = 0
}

inline end_attempt() {
    left[B] = 0; answered = 0; horizon = 0;
    voted_age[0] = 0; voted_age[1] = 0; voted_age[2] = 0
}

inline disown_all(who) {
    disown(key[0], who); disown(key[1], who); disown(key[2], who)
}

inline retire_long() {
    valid[A] = 0; backers = 0; lease_survivors = 0;
    end_round();
    disown_all(A)
}

/* A vote that comes a whole short guard after the start may find a node that has just refused B for
 * a stale key, when it had no note yet. */
#define must_ask_again (valid[A] == 0 && LONG - left[A] >= SHORT && asked_again == 0 && \
                        applies(SLOW_VOTE_ASKS_AGAIN))

inline vote_or_renew(n) {
    d_step { left[A] > 0 && !has(counted, n) && asked_again == 0 &&
             key[n].owner == (valid[A] > 0 -> A : NOBODY) ->
        if
        :: valid[A] == 0 && applies(NOTE_WITH_VOTE) || valid[A] > 0 && applies(NOTE_WITH_RENEWAL) ->
            note[n] = (applies(NOTE_OUTLASTS_KEY) -> LONG : LONG - 1)
        :: else
        fi;
        set_key(key[n], A, LONG);
        if
        :: age[n] == LONG || has(backers, n) ->
            counted = counted | only(n);
            round_survivors = round_survivors | only(n)
        :: else
        fi
    }
}

inline answer_again(n) {
    d_step { has(asked_again, n) && !has(counted, n) && key[n].owner == A && age[n] == LONG ->
        counted = counted | only(n);
        round_survivors = round_survivors | only(n)
    }
}

active proctype long_client() {
    do
    :: d_step { left[A] == 0 -> left[A] = LONG }
    :: vote_or_renew(0)
    :: vote_or_renew(1)
    :: vote_or_renew(2)
    :: d_step { size(counted) >= 2 && must_ask_again ->
        asked_again = counted; counted = 0; round_survivors = 0
    }
    :: answer_again(0)
    :: answer_again(1)
    :: answer_again(2)
    :: d_step { size(counted) >= 2 && round_survivors != 0 && !must_ask_again ->
        backers = counted;
        lease_survivors = round_survivors;
        become_valid(A);
        end_round()
    }
    :: d_step { retire_long() }
    od
}

inline vote(n) {
    d_step { left[B] > 0 && !has(answered, n) ->
        answered = answered | only(n);
        if
        :: key[n].owner == NOBODY -> set_key(key[n], B, SHORT); voted_age[n] = age[n]
        :: else ->
            horizon = longer(horizon, noted_ttl(n));
            horizon = longer(horizon, (is_distrusted(n) -> HOUR : 0))
        fi
    }
}

active proctype short_client() {
    do
    :: d_step { is_idle(B) -> left[B] = SHORT }
    :: vote(0)
    :: vote(1)
    :: vote(2)
    :: d_step { (answered == 7 || !applies(WAIT_FOR_ALL)) &&
                is_unopposed(0) + is_unopposed(1) + is_unopposed(2) >= 2 ->
        reach(GRANTED_PAST_STALE_KEY,
              key[0].owner == STALE && voted_age[0] == 0 && voted_age[1] < HOUR);
        become_valid(B);
        end_attempt()
    }
    :: d_step { valid[B] = 0; end_attempt(); disown_all(B) }
    od
}

inline be_born(n, ends_survival) {
    births++;
    age[n] = 0;
    note[n] = 0;
    if
    :: ends_survival ->
        round_survivors = round_survivors & ~only(n);
        lease_survivors = lease_survivors & ~only(n)
    :: else
    fi
}

#define needs_note (LONG > HOUR && applies(ONE_NOTE_SURVIVES))

inline lose_or_clean_up(n) {
    if
    :: d_step { births < BIRTHS && (lease_survivors != only(n) || !applies(ONE_KEY_SURVIVES)) ->
        delete_key(key[n]);
        be_born(n, true)
    }
    :: d_step { births < BIRTHS && (lease_survivors != only(n) || !needs_note) ->
        be_born(n, needs_note) /* The ledger goes alone. */
    }
    :: d_step { key[n].owner == STALE -> delete_key(key[n]) }
    fi
}

active proctype world() {
    do
    :: lose_or_clean_up(0)
    :: lose_or_clean_up(1)
    :: lose_or_clean_up(2)
    :: d_step {
        age_clients();
        end_attempt();
        if
        :: valid[A] == 0 && (backers != 0 || left[A] == 0) -> retire_long()
        :: valid[A] > 0 && left[A] == 0 -> end_round()
        :: else
        fi;
        for (i : 0 .. 2) { age_key(key[i]); count_down(note[i]); count_up(age[i], LONG) };
        i = 0
    }
    od
}
