/* Copies on one node that may evict the lock's key, or the ledger, at any step.
 *
 * Bounds: two clients, one keeper, and a TTL and a guard of TTL ticks (2). Evictions, births and
 * changes of policy have no limit: of a count of evictions, the model keeps only whether it is
 * still the record's.
 *
 * Assumed: no reset of the statistics brings that count back to the record's. */
#include "common.pml"

#ifndef TTL
#define TTL 2
#endif

mtype = { COUNT_OF_EVICTIONS, COUNT_BEHIND_VOTE, PLAIN_VOTE_IS_VOID, VOTE_WRITES_COPY,
          RENEWAL_WRITES_COPY, PUT_BACK, LIVE_COPY_WINS, COPIES_FOLLOW_RECORD,
          RECORD_BEFORE_VOTE, NO_RESET_HIDES_EVICTION };
mtype = { GRANTED_PLAINLY, KEPT_THROUGH_EVICTION, KEPT_PAST_PLAIN_SET };

bool may_evict;
Key key, copy;

/* The record. */
bool has_record = true;
bool keeps_copies;
bool count_differs; /* from the server's count of evictions */
byte age = TTL;

bool uses_script[2]; /* by the last record that the client read, however long ago */
bool said_yes[2];
bool is_used;            /* it has had a vote, so no record is dated back */
bool voted_before[2];    /* the record that was */
bool count_was_same[2];  /* a reading from before the vote, which only a broken variant takes */
bool evicted_since_info; /* this and the next are the keeper's */
bool dates_back;

/* A script looks at the record itself, since its sender may know only an earlier one. */
#define tends_copies (keeps_copies || !applies(COPIES_FOLLOW_RECORD))
#define with_copy (uses_script[me] && tends_copies)

#define count_fits (!count_differs || count_was_same[me] || !applies(COUNT_OF_EVICTIONS))
#define form_fits ((uses_script[me] || !applies(PLAIN_VOTE_IS_VOID)) && \
                   (!voted_before[me] || !applies(RECORD_BEFORE_VOTE)))
#define check_passes (has_record && (keeps_copies -> form_fits : count_fits))

/* The Lua part with which every script begins. A key may differ from a live copy because a plain
 * SET, which counts for nothing, came after an eviction. The copy's holder may still be valid, so
 * the copy stays. The script may put it in the key's place, or leave the key, as it does with
 * another library's value. */
inline reconcile() {
    if
    :: key.owner == NOBODY && applies(PUT_BACK) -> copy_key(key, copy)
    :: key.owner != NOBODY && copy.owner != NOBODY && copy.owner != key.owner ->
        if
        :: applies(LIVE_COPY_WINS) -> copy_key(key, copy)
        :: applies(LIVE_COPY_WINS) -> skip
        :: else -> copy_key(copy, key)
        fi
    :: else
    fi
}

inline end_round(who) {
    left[who] = 0;
    said_yes[who] = false;
    voted_before[who] = false;
    count_was_same[who] = false
}

inline vote() {
    is_used = true;
    if :: with_copy -> reconcile() :: else fi;
    if
    :: key.owner == NOBODY ->
        set_key(key, me, TTL);
        if :: with_copy && applies(VOTE_WRITES_COPY) -> copy_key(copy, key) :: else fi;
        said_yes[me] = true
    :: else -> end_round(me)
    fi
}

inline renew() {
    byte found = key.owner;
    if :: with_copy -> reconcile() :: else fi;
    if
    :: key.owner == me && (!with_copy || copy.owner == me || copy.owner == NOBODY) ->
        key.ttl = TTL;
        if :: with_copy && applies(RENEWAL_WRITES_COPY) -> copy_key(copy, key) :: else fi;
        said_yes[me] = true;
        reach(KEPT_THROUGH_EVICTION, found == NOBODY && age == TTL && check_passes);
        reach(KEPT_PAST_PLAIN_SET, found == 1 - me && age == TTL && check_passes)
    :: else -> end_round(me)
    fi;
    found = 0
}

active [2] proctype client() {
    do
    :: d_step { left[me] == 0 && has_record -> uses_script[me] = keeps_copies }
    :: d_step { left[me] == 0 ->
        if :: valid[me] == 0 -> disown(key, me); disown(copy, me) :: else fi;
        left[me] = TTL;
        count_was_same[me] = !applies(COUNT_BEHIND_VOTE) && !count_differs
    }
    :: atomic { left[me] > 0 && !said_yes[me] && valid[me] == 0 -> vote() }
    :: atomic { left[me] > 0 && !said_yes[me] && valid[me] > 0 -> renew() }
    /* The check. A holder whose key has stayed carries its vote across a birth. */
    :: d_step { said_yes[me] && check_passes && (age == TTL || valid[me] > 0) ->
        become_valid(me);
        end_round(me);
        reach(GRANTED_PLAINLY, !uses_script[me])
    }
    :: d_step { /* It releases, or gives up. */
        valid[me] = 0;
        end_round(me);
        disown(key, me);
        disown(copy, me)
    }
    od
}

active proctype keeper() {
    bool wants_copies;
    do
    :: d_step { !has_record || !keeps_copies && (count_differs || may_evict) ->
        wants_copies = may_evict || count_differs;
        dates_back = !has_record && !is_used;
        evicted_since_info = false
    };
        d_step {
            has_record = true;
            age = (dates_back -> TTL : 0);
            voted_before[A] = dates_back && said_yes[A];
            voted_before[B] = dates_back && said_yes[B];
            keeps_copies = wants_copies;
            count_differs = evicted_since_info;
            wants_copies = false;
            dates_back = false
        }
    od
}

inline count_eviction() {
    count_differs = has_record;
    evicted_since_info = true
}

active proctype world() {
    do
    :: may_evict = !may_evict
    :: d_step { may_evict -> delete_key(key); count_eviction() }
    :: d_step { may_evict -> count_eviction() } /* of any other key */
    :: d_step { /* The ledger is evicted or deleted. */
        delete_key(copy);
        has_record = false; keeps_copies = false; count_differs = false; age = 0;
        dates_back = false; /* Its nonce has gone. */
        evicted_since_info = evicted_since_info || may_evict
    }
    :: !applies(NO_RESET_HIDES_EVICTION) -> count_differs = false
    /* The delete of a token that was given up arrives, in either form. */
    :: d_step { key.owner == STALE -> delete_key(key) }
    :: atomic { tends_copies ->
        reconcile();
        if :: key.owner == STALE -> delete_key(key) :: else fi;
        if :: copy.owner == STALE -> delete_key(copy) :: else fi
    }
    :: d_step {
        age_clients();
        age_key(key);
        age_key(copy);
        if :: has_record -> count_up(age, TTL) :: else fi;
        for (i : A .. B) { if :: left[i] == 0 -> end_round(i) :: else fi };
        i = 0
    }
    od
}
