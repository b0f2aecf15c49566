/* A primary and its replica behind one address, which moves some time after the replica has been
 * promoted. The old primary keeps its connections, and goes on granting. B may start on a
 * connection to the replica, from a time when that was the primary.
 *
 * Bounds: two clients, one failover, and one restart of the old primary. The succession of 3.5 s is
 * 2 ticks, and the TTL and the guard are TTL ticks (2). A round is one step, but a new connection
 * takes any time. */
#include "common.pml"

#ifndef TTL
#define TTL 2
#endif
#define SUCCESSION 2
#define NONE 255

mtype = { REPLICAS_FOLLOW, ASKS_WHILE_YOUNG, DOUBT_LASTS, DATED_BEFORE_LOOKUP, ANSWER_KEEPS_DATE,
          BORN_ON_NEW_CONNECTION };
mtype = { GRANTED_BY_SHARED_ANSWER, GRANTED_BY_SUCCESSOR };

byte address;
bool is_promoted, has_restarted;
bool looks_whole; /* the old primary has forgotten its replica, or has been given another */

Key key[2];
bool has_record[2] = { true, false };
short age[2] = TTL;    /* below zero while the birth is ahead */
byte shared_answer[2]; /* in each ledger: for how much longer it confirms that server */

byte my_server[2], confirmed[2], own_answer[2];
/* A client's new connection: where it leads, and for how much longer that would confirm it. */
byte lookup[2] = NONE;
byte fresh[2];
bool has_stayed[2]; /* on the connection from before the promotion */

#define here my_server[me]
#define longer(x, y) (x > y -> x : y)
/* A server that has restarted knows of no replica that could be missing. */
#define seems_followed (here == 0 && \
    (has_restarted -> !applies(ASKS_WHILE_YOUNG) : !is_promoted || !applies(REPLICAS_FOLLOW) || \
                     (looks_whole && !applies(DOUBT_LASTS))))

active [2] proctype client() {
    if :: d_step { me == B -> here = 1; has_stayed[me] = true } :: true fi;
    do
    :: d_step { seems_followed -> confirmed[me] = SUCCESSION }
    :: d_step { lookup[me] = address; fresh[me] = SUCCESSION }
    :: d_step { lookup[me] != NONE ->
        own_answer[me] = (applies(DATED_BEFORE_LOOKUP) -> fresh[me] : SUCCESSION);
        confirmed[me] = (here == lookup[me] -> longer(confirmed[me], own_answer[me]) : own_answer[me]);
        here = lookup[me];
        has_stayed[me] = false;
        lookup[me] = NONE;
        fresh[me] = 0
    }
    :: d_step { /* A ping gives the client's answer, and takes the best. */
        shared_answer[here] = longer(shared_answer[here], own_answer[me]);
        if
        :: shared_answer[here] > 0 && !applies(ANSWER_KEEPS_DATE) ->
            confirmed[me] = SUCCESSION; own_answer[me] = SUCCESSION
        :: else -> confirmed[me] = longer(confirmed[me], shared_answer[here])
        fi
    }
    :: d_step { !has_record[here] && is_promoted && !(has_stayed[me] && applies(BORN_ON_NEW_CONNECTION)) ->
        has_record[here] = true;
        age[here] = -SUCCESSION
    }
    :: d_step { confirmed[me] > 0 && has_record[here] && age[here] >= TTL && key[here].owner == NOBODY ->
        set_key(key[here], me, TTL);
        left[me] = TTL;
        become_valid(me);
        reach(GRANTED_BY_SHARED_ANSWER, has_restarted && own_answer[me] == 0);
        reach(GRANTED_BY_SUCCESSOR, here == 1)
    }
    od
}

active proctype world() {
    do
    :: is_promoted = true
    :: d_step { is_promoted -> address = 1 }
    :: d_step { address == 1 -> looks_whole = true }
    :: d_step { !has_restarted ->
        has_restarted = true;
        delete_key(key[0]);
        age[0] = 0;
        shared_answer[0] = 0;
        for (i : A .. B) { /* Its connections end, and they come back by the address. */
            if
            :: my_server[i] == 0 -> my_server[i] = address; confirmed[i] = 0; own_answer[i] = 0
            :: else
            fi
        };
        i = 0
    }
    :: d_step {
        age_clients();
        for (i : 0 .. 1) { age_key(key[i]); count_up(age[i], TTL); count_down(shared_answer[i]) };
        for (i : A .. B) { count_down(confirmed[i]); count_down(own_answer[i]); count_down(fresh[i]) };
        i = 0
    }
    od
}
