/* A replica that is promoted behind a node's address. */
#include "timeline.h"

static void fail_over(uint32_t node) {
    node_kill(&world, node);
    node_promote(&world, node, true);
}

/* The holder has a bare majority, of n0 and n1, and cannot come back. */
static void hold_barely(void) {
    block(2, "1");
    assert_string_equal(START(A)->events, "A");
    host_crash(&world.hosts[A]);
    pass_ms(100);
}

/* The only node, n0, has a replica in n1. */
static void begin_with_a_replica(void) {
    begin(2, 0);
    node_set(&world, 0, "backlog", 1);
    node_set(&world, 0, "replicas", 1);
}

/* The old primary keeps its connections. */
static void promote_the_replica(bool has_everything) {
    node_promote_beside(&world, 1, 0, has_everything);
    node_set(&world, 0, "replicas", 0);
}

/* A new client waits for the name at the server that the address then leads to. */
static void expect_to_keep_the_lock_when_the_address_moves(const struct actor *a, uint32_t server,
                                                           int64_t for_ms) {
    world.nodes[0].server = server;
    join(B, "n0");
    START(B, WAITING);
    pass_ms_with_one_holder(for_ms);
    assert_string_equal(a->events, "A");
}

TEST(a_client_that_connects_afterwards_waits_out_the_guard) {
    begin(3, 1);
    hold_barely();
    fail_over(1);
    fail_over(2);
    join(B, NULL);
    assert_in_range(delay_of(START(B, WAITING)), 9900 + SUCCESSION_MS, 10100 + SUCCESSION_MS);
}

TEST(a_connected_client_sees_a_promotion_that_kept_the_connection) {
    for (int is_another = 0; is_another <= 1; is_another++) {
        begin(1, 0);
        node_set(&world, 0, "backlog", 1);
        join(B, NULL);
        pass_ms(100);
        node_promote(&world, 0, is_another);
        assert_in_range(delay_of(START(B, WAITING)), 9900 + SUCCESSION_MS, 10100 + SUCCESSION_MS);
        teardown(NULL);
    }
}

TEST(the_guard_runs_once_for_all_clients) {
    begin(1, 1);
    fail_over(0);
    pass_ms(6000 + SUCCESSION_MS);
    join(B, NULL);
    assert_in_range(delay_of(START(B, WAITING)), 4000, 4100);
}

TEST(a_holder_follows_the_address_of_its_only_node) {
    for (int run = 0; run < 20; run++) {
        begin_with_a_replica();
        join(A, "n0");
        const struct actor *a = START(A, .renew = true);
        pass_ms(5000 + run * 331);
        promote_the_replica(run % 2 == 0);
        world.nodes[0].server = 1;
        join(B, "n0");
        const struct actor *b = START(B, WAITING);
        pass_ms_with_one_holder(40000);
        assert_string_equal(a->events, "A");
        assert_string_equal(b->events, "");
        assert_string_not_equal(node_look(&world, 1, "k").value, "");
        teardown(NULL);
    }
}

TEST(a_holder_that_cannot_follow_the_address_stops_before_another_starts) {
    begin_with_a_replica();
    join(A, "n0");
    const struct actor *a = START(A, .renew = true);
    pass_ms(5000);
    promote_the_replica(false);
    world.nodes[0].server = 1;
    join(B, "n0");
    const struct actor *b = START(B, WAITING);
    cut(A, 1, 99000);
    pass_ms_with_one_holder(20000);
    assert_string_equal(a->events, "ARL");
    assert_contains(b->events, "A");
}

TEST(a_client_that_first_connects_after_the_promotion_follows_the_address_too) {
    begin_with_a_replica();
    promote_the_replica(false);
    join(A, "n0");
    const struct actor *a = START(A, .renew = true);
    pass_ms(30000);
    expect_to_keep_the_lock_when_the_address_moves(a, 1, 40000);
}

/* A holds on n1 while the address leads there. n0 is promoted again long before it returns. */
static void fail_over_and_back(int64_t demoted_ms) {
    promote_the_replica(false);
    world.nodes[0].server = 1;
    pass_ms(demoted_ms);
    node_promote(&world, 0, false);
    join(A, "n0");
    const struct actor *a = START(A, WAITING, .renew = true);
    pass_ms(30000);
    expect_to_keep_the_lock_when_the_address_moves(a, 0, 30000);
}

TEST(an_old_connection_does_not_begin_the_guard_of_a_primary_that_the_address_has_left) {
    begin_with_a_replica();
    join(C, "n0");
    pass_ms(1000);
    fail_over_and_back(0);
}

TEST(a_new_connection_after_an_old_lookup_does_not_begin_it_either) {
    begin_with_a_replica();
    join(C, "n0");
    pass_ms(1000);
    world.hosts[C].lookups_fail_since_ns = world.now_ns;
    pass_ms(SUCCESSION_MS);
    fail_over_and_back(0);
}

/* The address moves to n1, where B writes the record. A cannot follow. */
static void leave_a_client_with_the_old_primary(void) {
    begin_with_a_replica();
    join(A, "n0");
    pass_ms(5000);
    promote_the_replica(false);
    release(start(A, "other", NULL));
    pass_ms(20);
    world.nodes[0].server = 1;
    world.hosts[A].lookups_fail_since_ns = world.now_ns;
    join(B, "n0");
    pass_ms(100);
}

/* The old primary grants in the last moment that it may. */
static void expect_to_wait_for_its_lock(const struct actor *waiter) {
    until_ms(8100);
    assert_string_equal(START(A)->events, "A");
    pass_ms_with_one_holder(20000);
    assert_int_equal(waiter->events[0], 'A');
}

TEST(a_step_of_the_new_primarys_clock_does_not_skip_the_wait_for_the_old_one) {
    for (int steps_back = 0; steps_back <= 1; steps_back++) {
        leave_a_client_with_the_old_primary();
        const struct actor *b = START(B, WAITING);
        world.nodes[1].skew_ms += 5000;
        pass_ms(1100);
        world.nodes[1].skew_ms -= steps_back ? 5000 : 0;
        expect_to_wait_for_its_lock(b);
        teardown(NULL);
    }
}

TEST(nor_does_a_step_back_before_a_client_connects) {
    leave_a_client_with_the_old_primary();
    world.nodes[1].skew_ms -= 500;
    join(C, "n0");
    expect_to_wait_for_its_lock(START(C, WAITING));
}

TEST(nor_does_a_step_that_a_client_sees_together_with_the_record) {
    begin(1, 0);
    node_set(&world, 0, "backlog", 1);
    join(A, NULL);
    pass_ms(100);
    pause_until_ms(A, now_ms() + 200);
    node_promote(&world, 0, false);
    join(B, NULL);
    pass_ms(100);
    world.nodes[0].skew_ms += 5000;
    pass_ms(200);
    assert_in_range(delay_of(launch(A, "k", REDLOCK_OPTIONS(WAITING))), 13200, 14500);
}

TEST(a_holder_follows_an_address_that_moves_long_after_the_promotion) {
    begin_with_a_replica();
    join(A, "n0");
    const struct actor *a = START(A, .renew = true);
    pass_ms(5000);
    promote_the_replica(false);
    pass_ms(20000);
    node_set(&world, 0, "backlog", 0);
    pass_ms(20000);
    expect_to_keep_the_lock_when_the_address_moves(a, 1, 60000);
}

TEST(the_address_is_asked_for_a_replica_that_has_been_removed_until_its_count_is_deleted) {
    begin_with_a_replica();
    for (uint32_t host = A; host <= C; host++) {
        join(host, "n0");
        delay_of(launch(host, "k", REDLOCK_OPTIONS(WAITING, .renew = true)));
        node_set(&world, 0, "replicas", 0);
        node_set(&world, 0, "backlog", 0);
        const uint64_t before = world.nodes[0].connections;
        pass_ms(10000);
        assert_int_equal(world.nodes[0].connections > before, host != C);
        host_crash(&world.hosts[host]);
        if (host == B) {
            NODE_RUN(&world, 0, "HDEL", LEDGER_NAME, "peers");
        }
    }
}

TEST(a_greeting_that_a_pause_has_held_up_does_not_begin_the_guard) {
    for (int64_t pause_at_us = 0; pause_at_us < 8000; pause_at_us += 1000) {
        begin_with_a_replica();
        world.hosts[C].delay_ns[0] = NS_PER_MS;
        join(C, "n0");
        world_run_until(&world, pause_at_us * NS_PER_US);
        pause_until_ms(C, 8000);
        join(B, "n0");
        pass_ms(500);
        host_crash(&world.hosts[B]);
        fail_over_and_back(5000);
        teardown(NULL);
    }
}

TEST(clients_that_cannot_look_up_a_promoted_server_come_back_only_every_few_seconds) {
    begin_with_a_replica();
    join(A, "n0");
    release(START(A));
    pass_ms(1000);
    world.hosts[A].lookups_fail_since_ns = world.now_ns;
    pass_ms(5000);
    restart(0);
    pass_ms(10000);
    const uint64_t before = world.nodes[0].connections;
    pass_ms(30000);
    assert_in_range(world.nodes[0].connections - before, 5, 15);
    world.hosts[A].lookups_fail_since_ns = 0;
    assert_in_range(delay_of(START(A, WAITING)), 13500, 20000);
}

TEST(a_holder_does_not_wait_that_long) {
    for (int64_t phase_ms = 0; phase_ms < 4000; phase_ms += 500) {
        begin_with_a_replica();
        join(A, "n0");
        const struct actor *a = START(A, .ttl_ms = 60000, .renew = true);
        world.hosts[A].lookups_fail_since_ns = world.now_ns;
        pass_ms(5000);
        restart(0);
        pass_ms(10000 + phase_ms);
        world.hosts[A].lookups_fail_since_ns = 0;
        pass_ms(1100);
        assert_string_not_equal(node_look(&world, 0, "k").value, "");
        pass_ms(60000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

TEST(a_replica_that_is_cut_off_counts_as_gone) {
    begin_with_a_replica();
    join(A, "n0");
    START(A, .renew = true);
    pass_ms(5000);
    node_promote_beside(&world, 1, 0, false);
    world.nodes[0].server = 1;
    join(B, "n0");
    START(B, WAITING);
    for (int64_t lag_s = 1; lag_s < 40; lag_s++) {
        node_set(&world, 0, "lag", lag_s);
        pass_ms_with_one_holder(1000);
    }
    assert_string_equal(actors[0].events, "A");
}

TEST(replicas_that_keep_up_need_no_further_connections) {
    begin_with_a_replica();
    join(A, "n0");
    const struct actor *a = START(A, .renew = true);
    world.nodes[0].refuses_connections = true;
    pass_ms(40000);
    assert_string_equal(a->events, "A");
}

TEST(a_node_whose_handshake_is_dropped_after_a_failover_gets_its_vote_back) {
    begin(1, 1);
    world.hosts[A].reply_delay_ns[0] = 10 * NS_PER_MS;
    node_kill(&world, 0);
    node_promote(&world, 0, true);
    while (world.hosts[A].client->endpoints[0].links[FOR_COMMANDS].state != LINK_GREETING) {
        pass_ms(1);
    }
    host_drop(&world.hosts[A], 0);
    /* The greeting's time limit, a backoff, the handover and the guard. */
    assert_in_range(delay_of(START(A, .ttl_ms = 3000, WAITING)), 2000 + 3500 + 3000, 9700);
}

TEST(a_holder_follows_the_address_when_its_restarted_primary_has_not_met_the_replica_again) {
    for (int is_new = 0; is_new <= 1; is_new++) {
        begin_with_a_replica();
        join(A, "n0");
        pass_ms(1500);
        node_promote_beside(&world, 1, 0, false);
        restart(0);
        if (is_new) {
            host_crash(&world.hosts[A]);
            join(A, "n0");
        }
        const struct actor *a = START(A, WAITING, .renew = true);
        assert_status(outcome_of(a), REDLOCK_OK);
        world.nodes[0].server = 1;
        join(B, "n0");
        START(B, WAITING);
        pass_ms_with_one_holder(40000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

enum { FLEET = 40 };

static void hold_with_a_fleet(uint32_t ttl_ms) {
    begin_with_a_replica();
    for (uint32_t host = 0; host < FLEET; host++) {
        const char name[] = {'k', (char)('0' + host), '\0'};
        join(host, "n0");
        launch(host, name, REDLOCK_OPTIONS(.ttl_ms = ttl_ms, .renew = true));
        pass_ms(23);
    }
    pass_ms(2000);
}

TEST(one_client_asks_the_address_for_a_whole_fleet_and_all_follow_it_when_it_moves) {
    hold_with_a_fleet(10000);
    node_set(&world, 0, "replicas", 0);
    pass_ms(3000);
    const uint64_t before = world.nodes[0].connections;
    pass_ms(20000);
    assert_in_range(world.nodes[0].connections - before, 10, 30);
    promote_the_replica(false);
    world.nodes[0].server = 1;
    pass_ms(20000);
    for (uint32_t host = 0; host < FLEET; host++) {
        assert_string_equal(actors[host].events, "A");
    }
}

TEST(holders_follow_the_address_long_before_their_next_renewal) {
    hold_with_a_fleet(600000);
    promote_the_replica(false);
    world.nodes[0].server = 1;
    pass_ms(10000);
    for (uint32_t host = 0; host < FLEET; host++) {
        const char name[] = {'k', (char)('0' + host), '\0'};
        assert_string_not_equal(node_look(&world, 1, name).value, "");
    }
}

TEST(a_slow_node_is_not_asked_for_its_address_by_the_whole_fleet) {
    hold_with_a_fleet(10000);
    node_set(&world, 0, "replicas", 0);
    pass_ms(3000);
    const uint64_t before = world.nodes[0].connections;
    /* A server with a crowd of clients answers each of them once in a long iteration. */
    for (int iteration = 0; iteration < 50; iteration++) {
        world.nodes[0].frozen_until_ns = world.now_ns + (iteration % 5 + 2) * 100 * NS_PER_MS;
        pass_ms((iteration % 5 + 2) * 100);
    }
    assert_in_range(world.nodes[0].connections - before, 5, 40);
    for (uint32_t host = 0; host < FLEET; host++) {
        assert_string_equal(actors[host].events, "A");
    }
}

TEST(a_slow_connection_is_not_replaced_by_one_that_asks_the_address) {
    hold_with_a_fleet(10000);
    node_set(&world, 0, "replicas", 0);
    for (int64_t stall_ms = 2000; stall_ms <= 4000; stall_ms += 250) {
        world.nodes[0].frozen_until_ns = world.now_ns + stall_ms * NS_PER_MS;
        pass_ms(10000);
    }
    for (uint32_t host = 0; host < FLEET; host++) {
        assert_int_equal(world.hosts[host].client->endpoints[0].handshakes, 1);
    }
}

TEST(an_idle_client_does_not_ask_the_address_until_it_wants_a_lock) {
    begin_with_a_replica();
    join(A, "n0");
    pass_ms(5000);
    node_set(&world, 0, "replicas", 0);
    const uint64_t before = world.nodes[0].connections;
    pass_ms(60000);
    assert_int_equal(world.nodes[0].connections, before);
    assert_in_range(delay_of(launch(A, "k", REDLOCK_OPTIONS())), 0, 5);
}

TEST(an_idle_client_learns_of_a_replica_that_has_come_and_taken_over_meanwhile) {
    begin(2, 0);
    join(A, "n0");
    /* A client's first lock brings a health check, which would show the replica. */
    release(START(A));
    pass_ms(10000);
    node_set(&world, 0, "backlog", 1);
    promote_the_replica(false);
    world.nodes[0].server = 1;
    assert_int_not_equal(outcome_of(START(A)), REDLOCK_OK);
}

TEST(a_holder_does_not_take_a_promoted_replica_that_has_restarted_for_its_own_server) {
    for (int is_reset = 0; is_reset <= 1; is_reset++) {
        begin_with_a_replica();
        join(A, "n0");
        START(A, .renew = true);
        pass_ms(5000);
        promote_the_replica(false);
        restart(1);
        world.nodes[0].server = 1;
        if (is_reset) {
            host_reset(&world.hosts[A], 0, 0);
        }
        pass_ms(3000);
        const struct record record = node_record(&world, 1);
        assert_int_equal(record.born_ms - record.written_ms, SUCCESSION_MS);
        teardown(NULL);
    }
}

TEST(an_idle_client_does_not_trust_an_old_primary_that_has_forgotten_its_replica) {
    begin_with_a_replica();
    join(A, "n0");
    pass_ms(5000);
    promote_the_replica(false);
    world.nodes[0].server = 1;
    pass_ms(60000);
    node_set(&world, 0, "backlog", 0);
    pass_ms(60000);
    assert_int_not_equal(outcome_of(START(A)), REDLOCK_OK);
}

TEST(a_second_replica_that_comes_and_is_promoted_is_seen_by_an_idle_client_and_a_paused_one) {
    for (int is_paused = 0; is_paused <= 1; is_paused++) {
        begin_with_a_replica();
        join(A, "n0");
        pass_ms(5000);
        pause_until_ms(A, is_paused ? 9000 : 0);
        node_set(&world, 0, "replicas", 2);
        pass_ms(2000);
        node_promote_beside(&world, 1, 0, false);
        node_set(&world, 0, "replicas", 1);
        world.nodes[0].server = 1;
        pass_ms(5000);
        assert_int_not_equal(outcome_of(START(A)), REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(an_address_from_an_old_lookup_confirms_nothing) {
    begin_with_a_replica();
    join(A, "n0");
    const struct actor *a = START(A, .renew = true);
    pass_ms(5000);
    world.hosts[A].lookups_fail_since_ns = world.now_ns;
    promote_the_replica(false);
    world.nodes[0].server = 1;
    join(B, "n0");
    START(B, WAITING);
    const uint64_t before = world.nodes[0].connections;
    pass_ms_with_one_holder(30000);
    assert_string_equal(a->events, "ARL");
    assert_in_range(world.nodes[0].connections - before, 1, 80);
}

TEST(two_spellings_of_an_address_do_not_wipe_each_others_answer) {
    char other[16] = "";
    for (uint32_t port = 1;
         fnv_hash(span_of(other)) % ADDRESSES_MAX != fnv_hash(SPAN("n0:6379")) % ADDRESSES_MAX;
         port++) {
        (void)snprintf(other, sizeof other, "n0:%u", port);
    }
    begin_with_a_replica();
    node_set(&world, 0, "replicas", 0);
    for (uint32_t host = 0; host < 20; host++) {
        const char name[] = {'k', (char)('0' + host), '\0'};
        join(host, host % 2 == 0 ? "n0" : other);
        launch(host, name, REDLOCK_OPTIONS(.renew = true));
        pass_ms(47);
    }
    const uint64_t before = world.nodes[0].connections;
    pass_ms(20000);
    assert_in_range(world.nodes[0].connections - before, 20, 60);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_client_that_connects_afterwards_waits_out_the_guard),
        TIMELINE(a_connected_client_sees_a_promotion_that_kept_the_connection),
        TIMELINE(the_guard_runs_once_for_all_clients),
        TIMELINE(a_holder_follows_the_address_of_its_only_node),
        TIMELINE(a_holder_that_cannot_follow_the_address_stops_before_another_starts),
        TIMELINE(a_client_that_first_connects_after_the_promotion_follows_the_address_too),
        TIMELINE(an_old_connection_does_not_begin_the_guard_of_a_primary_that_the_address_has_left),
        TIMELINE(a_new_connection_after_an_old_lookup_does_not_begin_it_either),
        TIMELINE(a_step_of_the_new_primarys_clock_does_not_skip_the_wait_for_the_old_one),
        TIMELINE(nor_does_a_step_back_before_a_client_connects),
        TIMELINE(nor_does_a_step_that_a_client_sees_together_with_the_record),
        TIMELINE(a_holder_follows_an_address_that_moves_long_after_the_promotion),
        TIMELINE(
            the_address_is_asked_for_a_replica_that_has_been_removed_until_its_count_is_deleted),
        TIMELINE(a_greeting_that_a_pause_has_held_up_does_not_begin_the_guard),
        TIMELINE(clients_that_cannot_look_up_a_promoted_server_come_back_only_every_few_seconds),
        TIMELINE(a_holder_does_not_wait_that_long),
        TIMELINE(a_replica_that_is_cut_off_counts_as_gone),
        TIMELINE(replicas_that_keep_up_need_no_further_connections),
        TIMELINE(a_node_whose_handshake_is_dropped_after_a_failover_gets_its_vote_back),
        TIMELINE(
            a_holder_follows_the_address_when_its_restarted_primary_has_not_met_the_replica_again),
        TIMELINE(one_client_asks_the_address_for_a_whole_fleet_and_all_follow_it_when_it_moves),
        TIMELINE(holders_follow_the_address_long_before_their_next_renewal),
        TIMELINE(a_slow_node_is_not_asked_for_its_address_by_the_whole_fleet),
        TIMELINE(a_slow_connection_is_not_replaced_by_one_that_asks_the_address),
        TIMELINE(an_idle_client_does_not_ask_the_address_until_it_wants_a_lock),
        TIMELINE(an_idle_client_learns_of_a_replica_that_has_come_and_taken_over_meanwhile),
        TIMELINE(a_holder_does_not_take_a_promoted_replica_that_has_restarted_for_its_own_server),
        TIMELINE(an_idle_client_does_not_trust_an_old_primary_that_has_forgotten_its_replica),
        TIMELINE(
            a_second_replica_that_comes_and_is_promoted_is_seen_by_an_idle_client_and_a_paused_one),
        TIMELINE(an_address_from_an_old_lookup_confirms_nothing),
        TIMELINE(two_spellings_of_an_address_do_not_wipe_each_others_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
