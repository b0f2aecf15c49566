/* `redlock init` on one node, for one prefix or for all, beside clients that are already running.
 * The operator starts it before any lock has been granted, but it may stall for any time.
 *
 * Bounds: two clients, two keepers, one init, FAULTS faults (3), and a TTL and a guard of 2 ticks.
 * A vote and its check are one step, and the server never restarts; birth.pml has both. */
#include "common.pml"

#ifndef FAULTS
#define FAULTS 3
#endif
#define TTL 2

mtype = { INIT_COMPARES, FIRST_LEDGER_ONLY, ROOM_IN_LIST, SEARCH_LISTS, FOUND_RECORD_ONLY,
          INIT_BEFORE_USE };
mtype = { BACKDATED_BY_INIT, BACKDATED_AS_FIRST, BACKDATED_AS_FOUND };

/* A nonce of zero is no record. */
typedef Record {
    byte nonce;
    bool is_settled;
    byte age
}

Key key;
Record record; /* in the prefix's ledger */
Record common; /* where an init for all prefixes leaves its word, in one key with the list */
bool is_listed, list_is_full;
byte found_nonce;  /* of the record that the search of init has listed */
bool has_stood;    /* the record is older than the word of init */
bool has_granted;
byte nonces, faults;

inline set_record(r, new_nonce, settled, new_age) {
    r.nonce = new_nonce;
    r.is_settled = settled;
    r.age = new_age
}

inline read_nonce(r) {
    if
    :: r.nonce == 0 -> nonces++; set_record(r, nonces, false, 0)
    :: else
    fi;
    nonce = r.nonce
}

inline settle(r, birth_age) {
    nonces++;
    set_record(r, nonces, true, birth_age)
}

inline add_to_list() {
    is_listed = is_listed || !list_is_full
}

active [2] proctype client() {
    do
    :: d_step { key.owner == NOBODY && record.age == TTL ->
        set_key(key, me, TTL);
        left[me] = TTL;
        become_valid(me);
        has_granted = true
    }
    :: d_step { key.owner == me -> valid[me] = 0; delete_key(key) }
    od
}

#define can_be_listed ((!is_listed || !applies(FIRST_LEDGER_ONLY)) && \
                       (!list_is_full || !applies(ROOM_IN_LIST)))

active [2] proctype keeper() {
    byte nonce;
    bool saw_init;
    do
    :: d_step { !record.is_settled -> read_nonce(record); saw_init = common.is_settled };
        d_step {
            if
            :: record.nonce == nonce && saw_init && common.is_settled && can_be_listed ->
                settle(record, TTL);
                add_to_list();
                reach(BACKDATED_AS_FIRST, true)
            :: record.nonce == nonce && !(saw_init && common.is_settled && can_be_listed) ->
                settle(record, 0);
                has_stood = !common.is_settled;
                if :: common.nonce != 0 -> add_to_list() :: else fi
            :: else
            fi;
            nonce = 0; saw_init = false
        }
    :: d_step { record.is_settled && record.age < TTL && common.is_settled && has_stood &&
                (record.nonce == found_nonce || !applies(FOUND_RECORD_ONLY)) ->
        settle(record, TTL);
        reach(BACKDATED_AS_FOUND, true)
    }
    od
}

#define may_start (!has_granted || !applies(INIT_BEFORE_USE))
#define is_unchanged(r) (r.nonce == nonce || !applies(INIT_COMPARES))

active proctype operator() {
    byte nonce;
    if
    :: d_step { may_start -> read_nonce(record) };
        d_step { is_unchanged(record) ->
            settle(record, TTL);
            add_to_list();
            reach(BACKDATED_BY_INIT, true)
        }
    :: d_step { may_start ->
            read_nonce(common);
            if
            :: record.nonce != 0 && !list_is_full && applies(SEARCH_LISTS) ->
                is_listed = true;
                found_nonce = (record.is_settled -> record.nonce : 0)
            :: else
            fi
        };
        d_step { is_unchanged(common) -> settle(common, TTL) }
    fi
}

inline lose_common() {
    set_record(common, 0, false, 0);
    is_listed = false;
    found_nonce = 0;
    list_is_full = false
}

active proctype world() {
    do
    :: atomic { faults < FAULTS ->
        faults++;
        set_record(record, 0, false, 0);
        has_stood = false;
        if
        :: skip            /* The ledger goes alone. */
        :: delete_key(key) /* Everything under the prefix goes. */
        :: delete_key(key); lose_common() /* a flush */
        fi
    }
    :: d_step { faults < FAULTS ->
        faults++;
        lose_common()
    }
    :: list_is_full = true
    :: d_step {
        age_clients();
        age_key(key);
        if :: record.is_settled -> count_up(record.age, TTL) :: else fi
    }
    od
}
