/* Where features meet, and a wrong step would give two holders or a falling fence. */
#include "scripts.h"
#include "timeline.h"

TEST(a_healed_node_that_restarted_cannot_back_two_holders) {
    begin(3, 1);
    inside_begin_noting(host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 5000)));
    block(2, "9000");
    struct actor *a = START(A, .ttl_ms = 10000);
    cut(A, 1, 99000);
    until_ms(9300);
    cut(B, 1, 10010);
    struct actor *b = START(B, .ttl_ms = 10000);
    restart(2);
    until_ms(9800);
    /* A's heal, from a round long past, lands late. */
    char token[64];
    (void)snprintf(token, sizeof token, "%.31s",
                   NODE_RUN(&world, 0, "GET", "k") + strlen("$31\r\n"));
    NODE_RUN(&world, 2, "SET", "k", token, "NX", "PX", "10000");
    assert_status(redlock_extend(a->lock, 10000, NULL, NULL), REDLOCK_OK);
    until_ms(10020);
    assert_lacks(b->events, "A");
    assert_string_equal(a->events, "ARL");
}

TEST(a_node_that_lacks_the_key_cannot_make_up_a_quorum) {
    begin(3, 1);
    block(2, "1000");
    struct actor *a = START(A, .renew = true);
    cut(A, 1, 99000);
    until_ms(10000);
    assert_string_equal(a->events, "ARL");
    assert_string_equal(NODE_RUN(&world, 2, "GET", "k"), "$-1\r\n");
}

TEST(a_fast_node_does_not_outrun_the_validity) {
    begin(1, 2);
    world.nodes[0].fast_ppm = 10000;
    struct actor *a = START(A, .ttl_ms = 10000);
    until_ms(9905);
    assert_string_equal(START(B, .ttl_ms = 10000)->events, "A");
    assert_int_equal(redlock_remaining_ms(a->lock), 0);
}

TEST(a_batch_of_extensions_shortens_no_key_and_leaves_none_without_an_expiry) {
    static const char *const names[] = {"first", "longer", "endless"};
    begin(3, 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        start(A, names[i], REDLOCK_OPTIONS(.ttl_ms = 10000));
    }
    for (uint32_t node = 0; node < 3; node++) {
        const struct sight sight = node_look(&world, node, "endless");
        NODE_RUN(&world, node, "SET", "endless", sight.value);
        NODE_RUN(&world, node, "PEXPIRE", "longer", "60000");
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_status(redlock_extend(actors[i].lock, 5000, NULL, NULL), REDLOCK_OK);
    }
    pass_ms(100);
    for (uint32_t node = 0; node < 3; node++) {
        const int64_t node_ms = node_clock_ms(&world, node);
        assert_in_range(node_look(&world, node, "longer").last_ms - node_ms, 59000, 60000);
        assert_in_range(node_look(&world, node, "endless").last_ms - node_ms, 9800, 10000);
    }
}

TEST(a_mark_is_raised_only_where_the_token_stands) {
    begin(3, 1);
    NODE_RUN(&world, 0, "HSET", "redlock:fences", "234", "9000000000000000000");
    for (uint32_t node = 0; node < 3; node++) {
        world.hosts[A].delay_ns[node] = (10 + node) * NS_PER_MS;
    }
    struct actor *a = START(A, .fence = true);
    pass_ms(15);
    NODE_RUN(&world, 1, "DEL", "k");
    NODE_RUN(&world, 2, "DEL", "k");
    pass_ms(45);
    assert_string_equal(a->events, "");
    assert_lacks(NODE_RUN(&world, 1, "HGET", "redlock:fences", "234"), "9000000000000000001");
}

TEST(a_fence_rises_over_any_majority_and_any_clock) {
    begin(3, 2);
    world.hosts[B].wall_skew_ns = -300 * NS_PER_S;
    NODE_RUN(&world, 0, "HSET", "redlock:fences", "234", "9000000000000000000");
    cut(A, 2, 99000);
    struct actor *a = START(A, .ttl_ms = 1000, .fence = true);
    assert_int_equal(redlock_fence(a->lock), 9000000000000000001);
    until_ms(1100);
    cut(B, 0, 99000);
    assert_int_equal(redlock_fence(START(B, .fence = true)->lock), 9000000000000000002);
}

TEST(a_step_of_the_wall_clock_changes_no_validity) {
    begin(3, 1);
    struct actor *a = START(A, .ttl_ms = 2000, .renew = true);
    for (int64_t sign = 1; sign >= -1; sign -= 2) {
        world.hosts[A].wall_skew_ns = sign * 300 * NS_PER_S;
        pass_ms(3000);
        assert_in_range(redlock_remaining_ms(a->lock), 1300, 1978);
    }
    assert_string_equal(a->events, "A");
}

TEST(a_maximum_hold_lets_the_next_waiter_in) {
    begin(3, 2);
    struct actor *a = START(A, .ttl_ms = 2000, .renew = true, .max_hold_ms = 5000);
    assert_in_range(delay_of(START(B, .ttl_ms = 2000, WAITING)), 5000, 7000);
    assert_string_equal(a->events, "ARL");
}

TEST(a_short_outage_is_a_risk_and_then_a_recovery) {
    begin(3, 1);
    struct actor *a = START(A, .renew = true);
    world.nodes[0].frozen_until_ns = world.nodes[1].frozen_until_ns = 8 * NS_PER_S;
    until_ms(9000);
    assert_string_equal(a->events, "ARV");
}

TEST(a_node_inside_its_guard_does_not_vouch_for_a_fence) {
    begin(3, 1);
    restart(2);
    pass_ms(2000);
    NODE_RUN(&world, 0, "HSET", LEDGER_NAME, "234", "9000000000000000000");
    world.hosts[A].delay_ns[0] = NS_PER_MS;
    const struct actor *a = START(A, .fence = true);
    assert_status(outcome_of(a), REDLOCK_OK);
    assert_true(redlock_fence(a->lock) > UINT64_C(9000000000000000000));
}

TEST(a_fenced_batch_reports_a_mark_between_its_proposals) {
    begin(1, 0);
    NODE_RUN(&world, 0, "HSET", LEDGER_NAME, "1", "150");
    const char *script = TEXT_OF(FENCED);
    assert_contains(NODE_RUN(&world, 0, "EVAL", script, "3", "a", "b", LEDGER_NAME, "2", "100",
                             "200", "token", "1000", "1", "token", "1000", "2"),
                    "150");
}

TEST(neither_a_second_round_nor_a_copy_lowers_a_mark) {
    begin(1, 0);
    const char *token = "0123456789012345678901234567890";
    const char *raise_script = TEXT_OF(RAISE);
    const char *carry_script = TEXT_OF(CARRY);
    const char *notes = LEDGER_NAME STATE_SUFFIX;
    NODE_RUN(&world, 0, "HSET", LEDGER_NAME, "234", "900");
    NODE_RUN(&world, 0, "SET", "k", token, "PX", "1000");
    assert_contains(
        NODE_RUN(&world, 0, "EVAL", raise_script, "2", "k", LEDGER_NAME, "1", token, "234", "5"),
        ":1");
    assert_int_equal(node_look(&world, 0, "k").mark, 900);
    assert_contains(
        NODE_RUN(&world, 0, "EVAL", carry_script, "2", LEDGER_NAME, notes, "1", "234 5 ", "0", "0"),
        ":1");
    assert_int_equal(node_look(&world, 0, "k").mark, 900);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_healed_node_that_restarted_cannot_back_two_holders),
        TIMELINE(a_node_that_lacks_the_key_cannot_make_up_a_quorum),
        TIMELINE(a_fast_node_does_not_outrun_the_validity),
        TIMELINE(a_batch_of_extensions_shortens_no_key_and_leaves_none_without_an_expiry),
        TIMELINE(a_mark_is_raised_only_where_the_token_stands),
        TIMELINE(a_fence_rises_over_any_majority_and_any_clock),
        TIMELINE(a_step_of_the_wall_clock_changes_no_validity),
        TIMELINE(a_maximum_hold_lets_the_next_waiter_in),
        TIMELINE(a_short_outage_is_a_risk_and_then_a_recovery),
        TIMELINE(a_node_inside_its_guard_does_not_vouch_for_a_fence),
        TIMELINE(a_fenced_batch_reports_a_mark_between_its_proposals),
        TIMELINE(neither_a_second_round_nor_a_copy_lowers_a_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
