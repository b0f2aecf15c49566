/* Nodes that forget, under a holder that cannot come back. Nobody else gets in beside it. */
#include "timeline.h"

/* A has the lock for 9 s, and B is connected. */
static void begin_with_a_paused_holder(void) {
    begin(3, 0);
    join(A, NULL);
    join(B, NULL);
    assert_string_equal(START(A)->events, "A");
    assert_string_equal(start(B, "other", NULL)->events, "A");
    release(&actors[1]);
    pause_until_ms(A, 99000);
    pass_ms(100);
}

static void expect_a_guard_for(uint32_t host) {
    const struct actor *taker = START(host, WAITING);
    pass_ms_with_one_holder(9800);
    assert_string_equal(taker->events, "");
    pass_ms(400);
    assert_string_equal(taker->events, "A");
}

TEST(a_flush_is_a_birth) {
    for (uint32_t taker = B; taker <= C; taker++) {
        begin_with_a_paused_holder();
        for (uint32_t node = 0; node < 3; node++) {
            node_flush(&world, node, false);
        }
        join(C, NULL);
        expect_a_guard_for(taker);
        teardown(NULL);
    }
}

TEST(a_swap_with_a_database_that_has_an_old_witness_is_a_birth) {
    for (uint32_t taker = B; taker <= C; taker++) {
        begin_with_a_paused_holder();
        for (uint32_t node = 0; node < 3; node++) {
            const struct sight witness = node_look(&world, node, WITNESS_NAME);
            char ttl_ms[32];
            (void)snprintf(ttl_ms, sizeof ttl_ms, "%lld", (long long)witness_ttl_ms(1) - 7200000);
            node_flush(&world, node, true);
            NODE_RUN(&world, node, "SET", WITNESS_NAME, witness.value, "PX", ttl_ms);
        }
        join(C, NULL);
        expect_a_guard_for(taker);
        teardown(NULL);
    }
}

TEST(a_swap_and_a_swap_back_let_nobody_in) {
    begin_with_a_paused_holder();
    for (uint32_t node = 0; node < 3; node++) {
        node_flush(&world, node, true);
    }
    START(B, WAITING);
    pass_ms_with_one_holder(2000);
    for (uint32_t node = 0; node < 3; node++) {
        node_flush(&world, node, true);
    }
    pass_ms_with_one_holder(20000);
    assert_contains(actors[2].events, "A");
}

static void begin_on_nodes_that_may_evict(void) {
    begin_with_a_paused_holder();
    for (uint32_t node = 0; node < 3; node++) {
        node_set(&world, node, "evicts", 1);
    }
    pass_ms(1000);
}

TEST(an_eviction_is_a_birth_under_a_policy_that_was_set_after_connecting) {
    for (uint32_t taker = B; taker <= C; taker++) {
        begin_on_nodes_that_may_evict();
        for (uint32_t node = 0; node < 3; node++) {
            node_evict(&world, node, "k");
        }
        join(C, NULL);
        expect_a_guard_for(taker);
        teardown(NULL);
    }
}

TEST(a_cache_that_keeps_evicting_grants_nothing_and_says_why) {
    begin_on_nodes_that_may_evict();
    pass_ms(10000);
    assert_string_equal(start(B, "with room to spare", NULL)->events, "A");
    for (int second = 0; second < 30; second++) {
        for (uint32_t node = 0; node < 3; node++) {
            node_evict(&world, node, "a cached page");
        }
        const struct actor *taker = START(B);
        assert_status(redlock_lock_status(taker->lock), REDLOCK_RESTARTED);
        assert_contains(redlock_describe(taker->lock), "has evicted keys");
        pass_ms(1000);
    }
}

TEST(a_step_of_the_nodes_clocks_is_a_birth_for_whoever_sees_it) {
    begin_with_a_paused_holder();
    for (uint32_t node = 0; node < 3; node++) {
        world.nodes[node].skew_ms += 60000;
    }
    expect_a_guard_for(B);
}

TEST(a_step_back_to_before_the_witness_does_not_close_a_node_for_good) {
    begin(1, 1);
    restart(0);
    pass_ms(1000);
    world.nodes[0].skew_ms -= 3600000;
    assert_in_range(delay_of(START(A, WAITING)), 10000, 10100);
}

TEST(the_default_drift_covers_a_clock_that_is_slewed_by_a_twelfth) {
    begin(1, 0);
    world.nodes[0].fast_ppm = 83334;
    join(A, NULL);
    join(B, NULL);
    START(A);
    const struct actor *b = START(B, WAITING);
    pass_ms_with_one_holder(9400);
    assert_string_equal(b->events, "A");
}

TEST(a_first_use_of_old_nodes_waits_for_nothing) {
    begin(3, 0);
    join(A, NULL);
    assert_string_equal(START(A, .ttl_ms = 3600000)->events, "A");
}

TEST(a_late_write_does_not_backdate_a_witness_that_was_set_after_a_flush) {
    begin(1, 0);
    world.hosts[A].reply_delay_ns[0] = 100 * NS_PER_MS;
    join(A, NULL);
    while (node_witnessed_age_ns(&world, 0) == NEVER) {
        pass_ms(1);
    }
    node_flush(&world, 0, false);
    join(B, NULL);
    pass_ms(1000);
    assert_in_range(node_witnessed_age_ns(&world, 0), 0, 1000 * NS_PER_MS);
    assert_status(redlock_lock_status(START(B)->lock), REDLOCK_RESTARTED);
}

TEST(no_guard_is_shorter_than_the_least) {
    begin(1, 1);
    node_flush(&world, 0, false);
    assert_in_range(delay_of(START(A, .ttl_ms = 100, WAITING)), 2990, 3100);
}

TEST(a_slow_clock_on_the_only_node_that_missed_a_fence_does_not_lower_the_next) {
    begin(3, 0);
    world.nodes[2].skew_ms = -3600000;
    cut(A, 2, 999000);
    join(A, NULL);
    struct actor *a = START(A, .fence = true);
    pass_ms(500);
    const uint64_t first = redlock_fence(a->lock);
    release(a);
    pass_ms(10);
    host_crash(&world.hosts[A]);
    restart(1);
    cut(B, 0, 999000);
    join(B, NULL);
    struct actor *b = START(B, .fence = true, WAITING);
    delay_of(b);
    assert_in_range(first, 1, redlock_fence(b->lock) - 1);
}

TEST(a_fast_client_does_not_make_fences_fall_when_all_marks_are_lost) {
    begin(3, 2);
    world.hosts[A].wall_skew_ns = 3600 * NS_PER_S;
    const uint64_t first = redlock_fence(START(A, .fence = true)->lock);
    host_crash(&world.hosts[A]);
    restart_all();
    struct actor *b = START(B, .fence = true, WAITING);
    delay_of(b);
    assert_in_range(first, 1, redlock_fence(b->lock) - 1);
}

static void begin_without_a_guard_on_durable_nodes(void) {
    begin(3, 0);
    for (uint32_t node = 0; node < 3; node++) {
        world.nodes[node].is_durable = true;
        node_set(&world, node, "durable", 1);
    }
    for (uint32_t host = A; host <= B; host++) {
        host_open(&world.hosts[host], REDLOCK_CLIENT_OPTIONS(.restart_guard_off = true));
    }
    pass_ms(10);
}

TEST(with_the_guard_off_a_durable_node_that_comes_without_its_data_is_guarded) {
    begin_without_a_guard_on_durable_nodes();
    block(2, "2");
    assert_string_equal(START(A)->events, "A");
    pause_until_ms(A, 99000);
    node_kill(&world, 0);
    restart(1);
    const struct actor *b = START(B, WAITING);
    pass_ms_with_one_holder(12000);
    assert_string_equal(b->events, "A");
}

TEST(with_the_guard_off_one_that_has_kept_its_data_is_not) {
    begin_without_a_guard_on_durable_nodes();
    node_kill(&world, 0);
    node_save(1);
    node_kill(&world, 1);
    node_start_from_snapshot(&world, 1);
    assert_in_range(delay_of(START(B, WAITING)), 0, 500);
}

TEST(without_info_each_new_connection_is_a_birth) {
    begin(1, 0);
    node_deny(0, "INFO");
    join(A, NULL);
    pass_ms(11000);
    assert_string_equal(start(A, "other", NULL)->events, "A");
    release(&actors[0]);
    pass_ms(100);
    host_reset(&world.hosts[A], 0, 0);
    pass_ms(100);
    expect_a_guard_for(A);
}

TEST(a_swap_and_a_swap_back_that_no_client_saw_are_a_birth) {
    begin_with_a_paused_holder();
    host_crash(&world.hosts[B]);
    for (uint32_t swap = 0; swap < 2 * 3; swap++) {
        node_flush(&world, swap % 3, true);
    }
    join(C, NULL);
    const struct actor *c = start(C, "other", NULL);
    assert_status(outcome_of(c), REDLOCK_RESTARTED);
}

/* Returns how many commands the nodes run after a restart, beside clients that hold nothing. */
static uint64_t cost_of_a_restart(uint32_t client_count) {
    begin(3, client_count);
    for (uint32_t host = 0; host < client_count; host++) {
        release(START(host, .fence = true));
    }
    pass_ms(5000);
    const uint64_t before = world.commands;
    restart(0);
    pass_ms(10000);
    assert_true(node_look(&world, 0, "k").mark > 0);
    const uint64_t cost = world.commands - before;
    teardown(NULL);
    return cost;
}

TEST(one_client_copies_the_marks_for_all) {
    const uint64_t for_one = cost_of_a_restart(1);
    assert_in_range(cost_of_a_restart(20), 1, 2 * for_one);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_flush_is_a_birth),
        TIMELINE(a_swap_with_a_database_that_has_an_old_witness_is_a_birth),
        TIMELINE(a_swap_and_a_swap_back_let_nobody_in),
        TIMELINE(an_eviction_is_a_birth_under_a_policy_that_was_set_after_connecting),
        TIMELINE(a_cache_that_keeps_evicting_grants_nothing_and_says_why),
        TIMELINE(a_step_of_the_nodes_clocks_is_a_birth_for_whoever_sees_it),
        TIMELINE(a_step_back_to_before_the_witness_does_not_close_a_node_for_good),
        TIMELINE(the_default_drift_covers_a_clock_that_is_slewed_by_a_twelfth),
        TIMELINE(a_first_use_of_old_nodes_waits_for_nothing),
        TIMELINE(a_late_write_does_not_backdate_a_witness_that_was_set_after_a_flush),
        TIMELINE(no_guard_is_shorter_than_the_least),
        TIMELINE(a_slow_clock_on_the_only_node_that_missed_a_fence_does_not_lower_the_next),
        TIMELINE(a_fast_client_does_not_make_fences_fall_when_all_marks_are_lost),
        TIMELINE(with_the_guard_off_a_durable_node_that_comes_without_its_data_is_guarded),
        TIMELINE(with_the_guard_off_one_that_has_kept_its_data_is_not),
        TIMELINE(without_info_each_new_connection_is_a_birth),
        TIMELINE(a_swap_and_a_swap_back_that_no_client_saw_are_a_birth),
        TIMELINE(one_client_copies_the_marks_for_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
