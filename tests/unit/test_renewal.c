/* Keeping a lock: renewal, extension, healing and loss. */
#include "rig.h"

TEST(warns_and_then_loses_with_no_answers) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(6564);
    assert_string_equal(events, "A");
    at_ms(6565);
    assert_string_equal(events, "AR");
    at_ms(9897);
    assert_string_equal(events, "ARL");
    all_answer(YES, 0);
    assert_int_equal(redlock_remaining_ms(lock), 0);
}

TEST(a_stalled_loop_never_revives_a_lock) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    stall_until_ms(9900);
    all_answer(YES, 0);
    assert_string_equal(events, "AL");
}

TEST(a_lock_that_another_thread_saw_run_out_stays_lost) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    stall_until_ms(9900);
    assert_int_equal(redlock_remaining_ms(lock), 0);
    stall_until_ms(3400);
    all_answer(YES, 0);
    assert_string_equal(events, "AL");
}

TEST(late_renewals_do_not_shrink_the_margin) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    for (int64_t start_ms = 3244; start_ms < 1000 * 3244; start_ms += 3244) {
        stall_until_ms(start_ms);
        turn();
        assert_int_equal(redlock_remaining_ms(lock), 9898 - 3244);
        stall_until_ms(start_ms + 10);
        all_answer(YES, 0);
        assert_int_equal(redlock_remaining_ms(lock), 9898 - 10);
        at_ms(start_ms + 3231);
        assert_string_equal(asked(0), "");
    }
    assert_string_equal(events, "A");
}

TEST(an_extension_never_shortens_the_validity) {
    ACQUIRE();
    all_answer(YES, 0);
    at_ms(1000);
    extend(100);
    turn();
    all_answer(YES, 0);
    assert_status(completed, REDLOCK_OK);
    assert_int_equal(redlock_remaining_ms(lock), 8898);
}

TEST(a_renewal_in_flight_does_not_answer_for_an_extend) {
    reopen(REDLOCK_CLIENT_OPTIONS(.nodes = "a", .restart_guard_ms = 30000));
    admit(0, "a", 3600);
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    extend(30000);
    all_answer(YES, 0);
    assert_int_equal(oldest(0)->ttl_ms, 30000);
    assert_status(completed, REDLOCK_BAD_ARGUMENT);
    all_answer(YES, 0);
    assert_status(completed, REDLOCK_OK);
}

TEST(a_failed_extend_does_not_hide_the_warning_behind_it) {
    ACQUIRE();
    all_answer(YES, 0);
    extend(10000);
    turn();
    stall_until_ms(7000);
    turn();
    assert_status(completed, REDLOCK_NO_QUORUM);
    assert_string_equal(events, "AR");
}

TEST(a_node_is_healed_after_every_round_that_finds_it_lacking) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    for (int64_t round = 1; round <= 2; round++) {
        at_ms(3400 * round);
        answer(0, YES, 0);
        answer(1, YES, 0);
        answer(2, ABSENT, 0);
        assert_string_equal(asked(2), "heal");
        answer(2, YES, 0);
    }
}

TEST(a_healed_node_counts_from_the_next_round) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    answer(0, YES, 0);
    answer(2, ABSENT, 0);
    assert_string_equal(asked(2), "");
    assert_int_equal(redlock_remaining_ms(lock), 9898 - 3400);
    answer(1, YES, 0);
    assert_string_equal(asked(2), "heal");
}

TEST(a_lock_is_lost_as_soon_as_no_quorum_can_have_it) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    answer(0, ABSENT, 0);
    answer(1, ABSENT, 0);
    assert_string_equal(events, "AL");
    assert_string_equal(asked(0), "");
}

TEST(the_widest_margin_is_exactly_three_fifths) {
    assert_status(redlock_acquire(client, "k",
                                  REDLOCK_OPTIONS(.ttl_ms = 999, .margin_ms = 600, .renew = true),
                                  NULL, NULL, NULL),
                  REDLOCK_BAD_ARGUMENT);
    assert_contains(redlock_client_error(client), "60%");
    ACQUIRE(.ttl_ms = 999, .margin_ms = 599, .renew = true);
}

TEST(a_heal_that_meets_a_stale_key_is_tried_five_times_and_leaves_the_queue) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    answer(0, YES, 0);
    answer(1, YES, 0);
    answer(2, ABSENT, 0);
    uint32_t heals = 0;
    for (int64_t ms = 3400; ms < 6000; at_ms(++ms)) {
        if (asked(2)[0] != '\0') {
            heals++;
            answer(2, ABSENT, 0);
        }
    }
    assert_int_equal(heals, 5);
    release();
    assert_string_equal(asked(2), "leave release");
    assert_string_equal(asked(1), "release");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(warns_and_then_loses_with_no_answers),
        RIGGED(a_stalled_loop_never_revives_a_lock),
        RIGGED(a_lock_that_another_thread_saw_run_out_stays_lost),
        RIGGED(late_renewals_do_not_shrink_the_margin),
        RIGGED(an_extension_never_shortens_the_validity),
        RIGGED(a_renewal_in_flight_does_not_answer_for_an_extend),
        RIGGED(a_failed_extend_does_not_hide_the_warning_behind_it),
        RIGGED(a_node_is_healed_after_every_round_that_finds_it_lacking),
        RIGGED(a_healed_node_counts_from_the_next_round),
        RIGGED(a_lock_is_lost_as_soon_as_no_quorum_can_have_it),
        RIGGED(the_widest_margin_is_exactly_three_fifths),
        RIGGED(a_heal_that_meets_a_stale_key_is_tried_five_times_and_leaves_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
