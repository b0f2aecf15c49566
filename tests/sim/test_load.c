/* What distance, frozen nodes and bursts may cost. */
#include "timeline.h"

TEST(a_short_lock_on_a_slow_network_harms_no_other) {
    begin(3, 1);
    for (uint32_t node = 0; node < 3; node++) {
        world.hosts[A].delay_ns[node] = 20 * NS_PER_MS;
    }
    struct actor *brief = start(A, "brief", REDLOCK_OPTIONS(.ttl_ms = 10));
    pass_ms(10);
    assert_status(redlock_lock_status(brief->lock), REDLOCK_EXPIRED);
    assert_in_range(delay_of(launch(A, "k", NULL)), 40, 41);
}

TEST(an_acquire_takes_one_round_trip_to_the_median_node) {
    begin(5, 1);
    for (uint32_t node = 0; node < 5; node++) {
        world.hosts[A].delay_ns[node] = 10 * NS_PER_MS * (node + 1);
    }
    assert_in_range(delay_of(launch(A, "k", REDLOCK_OPTIONS(.fence = true, WAITING))), 60, 61);
}

TEST(a_frozen_node_has_a_bounded_backlog) {
    begin(3, 1);
    world.nodes[2].frozen_until_ns = 400 * NS_PER_MS;
    for (int round = 0; round < 50; round++) {
        for (int i = 0; i < 500; i++) {
            char name[16];
            (void)snprintf(name, sizeof name, "%d", i);
            launch(A, name, NULL);
        }
        pass_ms(1);
        for (; actor_count > 0; actor_count--) {
            assert_string_equal(actors[actor_count - 1].events, "A");
            release(&actors[actor_count - 1]);
        }
    }
    assert_in_range(inside_backlog(world.hosts[A].client, 2), BACKLOG_MAX, BACKLOG_MAX + 500);
    until_ms(500);
    assert_null(node_leftover(&world, 2));
}

TEST(a_burst_of_acquires_does_not_crowd_out_a_renewal) {
    begin(1, 1);
    world.hosts[A].delay_ns[0] = 20 * NS_PER_MS;
    struct actor *a = START(A, .ttl_ms = 300, .renew = true);
    struct actor *last = NULL;
    for (int i = 0; i < 20000; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        last = launch(A, name, NULL);
    }
    assert_in_range(delay_of(last), 600, 1000);
    assert_string_equal(a->events, "A");
}

TEST(a_holder_keeps_its_lock_on_nodes_that_answer_late) {
    const struct {
        uint32_t node_count;
        int64_t delay_ms;
    } cases[] = {{1, 600}, {1, 1100}, {1, 2100}, {3, 600}, {5, 600}};
    for (size_t run = 0; run < COUNT_OF(cases); run++) {
        begin(cases[run].node_count, 0);
        join(A, NULL);
        start_all(A, "a b", REDLOCK_OPTIONS(.renew = true));
        START(A, .renew = true, .slots = 2);
        START(A, .renew = true, .shared = true);
        start(A, "plain", REDLOCK_OPTIONS(.renew = true));
        for (uint32_t node = 0; node < world.node_count; node++) {
            world.hosts[A].reply_delay_ns[node] = cases[run].delay_ms * NS_PER_MS;
        }
        pass_ms(60000);
        for (size_t i = 0; i < actor_count; i++) {
            assert_string_equal(actors[i].events, "A");
        }
        teardown(NULL);
    }
}

/* Its validity must count from the call. */
TEST(an_extension_does_not_take_up_one_that_has_timed_out) {
    begin(1, 1);
    const struct actor *a = START(A);
    cut(A, 0, 3000);
    for (int64_t at_ms = 1000; at_ms <= 4000; at_ms += 3000) {
        until_ms(at_ms);
        assert_status(redlock_extend(a->lock, 10000, NULL, NULL), REDLOCK_OK);
    }
    pass_ms(10);
    assert_in_range(redlock_remaining_ms(a->lock), 9800, 9900);
}

TEST(a_late_answer_does_not_cost_the_vote_of_a_node_that_was_healed_meanwhile) {
    begin(3, 1);
    const struct actor *a = START(A, .renew = true);
    until_ms(3000);
    node_kill(&world, 2);
    world.nodes[1].frozen_until_ns = 6000 * NS_PER_MS;
    until_ms(4000);
    node_kill(&world, 0);
    node_start(&world, 2);
    until_ms(30000);
    assert_string_equal(a->events, "A");
}

TEST(a_renewal_stops_waiting_for_a_frozen_node_when_another_is_back) {
    begin(3, 1);
    const struct actor *a = START(A, .renew = true);
    cut(A, 2, 9700);
    until_ms(2400);
    world.nodes[1].frozen_until_ns = NEVER;
    until_ms(30000);
    assert_string_equal(a->events, "ARV");
}

TEST(a_renewal_stops_waiting_for_a_lagging_node_when_another_is_back) {
    begin(3, 1);
    /* Their answers keep the lagging node from falling silent. */
    for (int i = 0; i < 30; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        start(A, name, REDLOCK_OPTIONS(.ttl_ms = 3000, .renew = true));
        pass_ms(23);
    }
    for (int64_t lag_ms = 0; lag_ms <= 2500; lag_ms += 20) {
        world.hosts[A].reply_delay_ns[1] = lag_ms * NS_PER_MS;
        pass_ms(100);
    }
    world.nodes[2].refuses_connections = true;
    host_reset(&world.hosts[A], 2, 0);
    pass_ms(200);
    world.nodes[2].refuses_connections = false;
    pass_ms(10000);
    for (size_t i = 0; i < actor_count; i++) {
        assert_true(redlock_remaining_ms(actors[i].lock) > 0);
    }
}

/* The heal puts the key back only for the lease that is running. */
TEST(a_renewal_is_not_taken_up_after_a_birth) {
    begin(1, 2);
    const struct actor *a = START(A, .ttl_ms = 300000, .renew = true);
    const int64_t due_ms = now_ms() + (int64_t)redlock_remaining_ms(a->lock) - 200000;
    until_ms(due_ms - 20);
    world.nodes[0].frozen_until_ns = (due_ms + 1200) * NS_PER_MS;
    until_ms(due_ms + 1300);
    restart(0);
    while (redlock_remaining_ms(a->lock) < 200000) {
        assert_true(redlock_remaining_ms(a->lock) > 0);
        world_run_until(&world, world.now_ns + 5 * NS_PER_US);
    }
    cut(A, 0, 999000);
    START(B, .ttl_ms = 10000, .renew = true, WAITING);
    pass_ms_with_one_holder(300000);
}

static void count_result(const redlock_finding *finding, redlock_status status, void *count) {
    *(uint32_t *)count += finding == NULL && status == REDLOCK_OK;
}

TEST(a_burst_of_observers_does_not_crowd_out_locks) {
    begin(1, 1);
    world.hosts[A].delay_ns[0] = 2 * NS_PER_MS;
    struct actor *a = START(A, .ttl_ms = 500, .renew = true);
    uint32_t results = 0;
    for (int i = 0; i < 50000; i++) {
        redlock_client *client = world.hosts[A].client;
        assert_status(i % 100 == 0 ? redlock_sweep(client, "x*", 0, count_result, &results)
                                   : redlock_inspect(client, "x", 0, count_result, &results),
                      REDLOCK_OK);
    }
    assert_in_range(delay_of(launch(A, "other", NULL)), 4, 5);
    while (results < 50000 && now_ms() < 60000) {
        assert_in_range(inside_backlog(world.hosts[A].client, 0), 0, 300);
        pass_ms(1);
    }
    assert_int_equal(results, 50000);
    assert_string_equal(a->events, "A");
}

TEST(observers_have_a_limit) {
    begin(1, 1);
    static uint32_t started;
    while (redlock_inspect(world.hosts[A].client, "x", 0, count_result, &started) == REDLOCK_OK) {
        assert_in_range(++started, 1, 100000);
    }
    assert_contains(redlock_client_error(world.hosts[A].client), "100000 inspections, watches");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_short_lock_on_a_slow_network_harms_no_other),
        TIMELINE(an_acquire_takes_one_round_trip_to_the_median_node),
        TIMELINE(a_frozen_node_has_a_bounded_backlog),
        TIMELINE(a_burst_of_acquires_does_not_crowd_out_a_renewal),
        TIMELINE(a_holder_keeps_its_lock_on_nodes_that_answer_late),
        TIMELINE(an_extension_does_not_take_up_one_that_has_timed_out),
        TIMELINE(a_late_answer_does_not_cost_the_vote_of_a_node_that_was_healed_meanwhile),
        TIMELINE(a_renewal_stops_waiting_for_a_frozen_node_when_another_is_back),
        TIMELINE(a_renewal_stops_waiting_for_a_lagging_node_when_another_is_back),
        TIMELINE(a_renewal_is_not_taken_up_after_a_birth),
        TIMELINE(a_burst_of_observers_does_not_crowd_out_locks),
        TIMELINE(observers_have_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
