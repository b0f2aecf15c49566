/* A holder that puts its keys back on nodes that have lost them, and one that is too late. */
#include "timeline.h"

TEST(every_kind_of_holder_keeps_its_lock_when_all_nodes_restart) {
    const redlock_options *const kinds[] = {
        REDLOCK_OPTIONS(.renew = true),
        REDLOCK_OPTIONS(.ttl_ms = 60000),
        REDLOCK_OPTIONS(.renew = true, .fence = true),
        REDLOCK_OPTIONS(.renew = true, .shared = true),
        REDLOCK_OPTIONS(.renew = true, .slots = 1),
    };
    for (size_t run = 0; run < 4 * COUNT_OF(kinds); run++) {
        const redlock_options *options = kinds[run / 4];
        begin(run % 2 == 0 ? 1 : 3, 0);
        join(A, NULL);
        join(B, NULL);
        const bool is_group = run / 2 % 2 == 1 && options->slots == 0;
        const struct actor *a = is_group ? start_all(A, "j k", options) : start(A, "k", options);
        const struct actor *b = START(B, .ttl_ms = 1000, .slots = options->slots, WAITING);
        pass_ms(1000 + 97 * (int64_t)run);
        restart_all();
        pass_ms_with_one_holder(30000);
        assert_string_equal(a->events, "A");
        assert_string_equal(b->events, "");
        teardown(NULL);
    }
}

TEST(a_holder_that_was_away_while_another_had_the_name_is_lost) {
    begin(3, 2);
    const struct actor *a = START(A, .ttl_ms = 60000, .renew = true);
    for (uint32_t node = 0; node < 3; node++) {
        cut(A, node, 20000);
    }
    restart_all();
    struct actor *b = START(B, .ttl_ms = 5000, WAITING);
    delay_of(b);
    release(b);
    until_ms(23000);
    assert_string_equal(a->events, "AL");
}

TEST(a_node_of_an_earlier_lease_is_not_carried) {
    begin(3, 1);
    const struct actor *a = START(A, .renew = true);
    cut(A, 2, 4000);
    until_ms(3999);
    restart(2);
    cut(A, 1, 99000);
    until_ms(13500);
    assert_string_equal(a->events, "ARL");
}

TEST(keys_that_are_deleted_with_no_birth_mean_lost) {
    begin(3, 1);
    const struct actor *a = START(A, .renew = true);
    NODE_RUN(&world, 0, "DEL", "k");
    NODE_RUN(&world, 1, "DEL", "k");
    until_ms(3500);
    assert_string_equal(a->events, "AL");
}

TEST(a_holder_learns_at_once_that_a_clock_step_has_taken_its_keys) {
    begin(3, 1);
    const struct actor *a = START(A, .ttl_ms = 60000);
    for (uint32_t node = 0; node < 3; node++) {
        world.nodes[node].skew_ms += 600000;
    }
    pass_ms(1300);
    assert_string_equal(a->events, "AL");
}

/* To the client, that looks like a step of all the nodes' clocks. */
TEST(a_holder_whose_machine_stood_still_is_lost_and_holds_nobody_up) {
    begin(3, 1);
    const struct actor *a = START(A, .renew = true);
    for (uint32_t node = 0; node < 3; node++) {
        world.nodes[node].skew_ms += 20000;
    }
    pass_ms(1300);
    assert_string_equal(a->events, "AL");
    join(B, NULL);
    assert_string_equal(START(B)->events, "A");
}

TEST(a_holder_outlives_an_eviction_that_its_renewal_is_the_first_to_see) {
    for (int64_t phase_ms = 0; phase_ms < 3000; phase_ms += 130) {
        begin(3, 0);
        for (uint32_t node = 0; node < 3; node++) {
            node_set(&world, node, "evicts", 1);
        }
        join(A, NULL);
        const struct actor *a = START(A, .renew = true, WAITING);
        pass_ms(100 + phase_ms);
        for (uint32_t node = 0; node < 3; node++) {
            node_evict(&world, node, "cached");
        }
        pass_ms(15000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

TEST(a_holder_comes_back_to_nodes_that_were_slow_to_load) {
    begin(3, 1);
    const struct actor *a = START(A, .ttl_ms = 30000, .renew = true);
    for (uint32_t node = 0; node < 3; node++) {
        node_kill(&world, node);
    }
    pass_ms(6000);
    for (uint32_t node = 0; node < 3; node++) {
        node_boot(&world, node, 5 * NS_PER_S);
    }
    pass_ms(40000);
    assert_string_equal(a->events, "A");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(every_kind_of_holder_keeps_its_lock_when_all_nodes_restart),
        TIMELINE(a_holder_that_was_away_while_another_had_the_name_is_lost),
        TIMELINE(a_node_of_an_earlier_lease_is_not_carried),
        TIMELINE(keys_that_are_deleted_with_no_birth_mean_lost),
        TIMELINE(a_holder_learns_at_once_that_a_clock_step_has_taken_its_keys),
        TIMELINE(a_holder_whose_machine_stood_still_is_lost_and_holds_nobody_up),
        TIMELINE(a_holder_outlives_an_eviction_that_its_renewal_is_the_first_to_see),
        TIMELINE(a_holder_comes_back_to_nodes_that_were_slow_to_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
