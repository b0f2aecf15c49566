/* A waiter's tickets, claims and offers. */
#include "rig.h"

TEST(a_waiter_takes_a_ticket_and_claims_when_a_quorum_offers) {
    ACQUIRE(.wait_ms = REDLOCK_FOREVER);
    all_answer(TAKEN, 0);
    assert_string_equal(asked(0), "ticket");
    answer(0, YES, 4);
    answer(1, YES, 9);
    assert_int_equal(oldest(0)->topic->ticket, 10);
    arrives(2, YES, 0);
    all_answer(TAKEN, 5000);
    offers(0);
    turn();
    assert_string_equal(asked(0), "");
    offers(2);
    turn();
    all_answer(YES, 0);
    assert_string_equal(events, "A");
    assert_string_equal(asked(1), "");
}

TEST(offers_that_lead_nowhere_are_followed_ever_more_slowly) {
    ACQUIRE(.wait_ms = REDLOCK_FOREVER);
    all_answer(TAKEN, 0);
    all_answer(YES, 0);
    uint32_t claims = 0;
    for (int64_t ms = 0; ms < 5000; ms++) {
        for (at_ms(ms); asked(0)[0] != '\0' && claims < 1000; claims++) {
            offers(0);
            offers(1);
            all_answer(TAKEN, 0);
        }
    }
    assert_in_range(claims, 20, 55);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(a_waiter_takes_a_ticket_and_claims_when_a_quorum_offers),
        RIGGED(offers_that_lead_nowhere_are_followed_ever_more_slowly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
