/* Nodes that forget, under a holder that cannot come back. Nobody else gets in beside it. */
#include "timeline.h"

/* A has the lock for 9 s, and B is connected. */
static void pause_the_holder(void) {
    join(A, NULL);
    join(B, NULL);
    assert_status(outcome_of(START(A)), REDLOCK_OK);
    assert_string_equal(start(B, "other", NULL)->events, "A");
    release(&actors[1]);
    pause_until_ms(A, 99000);
    pass_ms(100);
}

static void begin_with_a_paused_holder(void) {
    begin(3, 0);
    pause_the_holder();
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

TEST(deleting_every_key_is_a_birth_with_init_and_without) {
    for (int has_init = 0; has_init <= 1; has_init++) {
        begin(3, 0);
        if (has_init) {
            assert_status(init_nodes(NULL, REDLOCK_INIT_AT_ONCE), REDLOCK_OK);
        }
        join(A, NULL);
        assert_status(outcome_of(START(A)), REDLOCK_OK);
        pass_ms(1);
        pause_until_ms(A, 99000);
        for (uint32_t node = 0; node < 3; node++) {
            NODE_RUN(&world, node, "DEL", "k", LEDGER_NAME, (LEDGER_NAME STATE_SUFFIX));
        }
        join(C, NULL);
        expect_a_guard_for(C);
        teardown(NULL);
    }
}

TEST(a_slow_answer_does_not_put_a_node_back_in_its_guard) {
    begin(1, 1);
    node_flush(&world, 0, false);
    delay_of(launch(A, "k", REDLOCK_OPTIONS(WAITING)));
    world.hosts[A].reply_delay_ns[0] = 40 * NS_PER_MS;
    assert_status(outcome_of(launch(A, "other", NULL)), REDLOCK_OK);
}

static void put_record(uint32_t node, const struct record *record) {
    char value[RECORD_SIZE];
    struct text text = TEXT_IN(value);
    text_add(&text, "%u %lld %lld ", record->nonce, (long long)record->written_ms,
             (long long)record->born_ms);
    record_write_subject(record, &text);
    NODE_RUN(&world, node, "HSET", LEDGER_NAME, "birth", value);
}

TEST(an_earlier_record_that_comes_back_is_a_birth) {
    begin(1, 2);
    const struct record earlier_record = node_record(&world, 0);
    node_flush(&world, 0, false);
    delay_of(START(A, WAITING));
    pause_until_ms(A, 99000);
    NODE_RUN(&world, 0, "DEL", "k");
    put_record(0, &earlier_record);
    expect_a_guard_for(B);
}

TEST(a_restart_from_a_snapshot_is_a_birth_behind_a_proxy_that_keeps_its_connections) {
    for (int64_t pause_ms = 0; pause_ms <= 2500; pause_ms += 2500) {
        begin(1, 2);
        release(start(B, "other", NULL));
        pass_ms(1000);
        node_save(0);
        assert_status(outcome_of(START(A)), REDLOCK_OK);
        pause_until_ms(A, 99000);
        node_start_from_snapshot(&world, 0);
        pass_ms(pause_ms);
        launch(B, "first", REDLOCK_OPTIONS(.owner = "b"));
        assert_int_not_equal(outcome_of(START(B)), REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(a_server_that_keeps_losing_its_scripts_holds_no_vote_back_for_long) {
    begin(1, 1);
    for (int i = 0; i < 50; i++) {
        NODE_RUN(&world, 0, "SCRIPT", "FLUSH");
        struct actor *a = launch(A, "k", NULL);
        assert_in_range(delay_of(a), 0, 10);
        release(a);
        pass_ms(50);
    }
}

TEST(a_record_of_a_later_release_is_accepted) {
    begin(1, 1);
    const struct record record = node_record(&world, 0);
    char value[RECORD_SIZE];
    (void)snprintf(value, sizeof value, "7 %lld %lld 99 0 0 %llu 0 0 0 123 more",
                   (long long)record.written_ms, (long long)record.born_ms,
                   (unsigned long long)record.run_id);
    NODE_RUN(&world, 0, "HSET", LEDGER_NAME, "birth", value);
    join(B, NULL);
    assert_status(outcome_of(START(B)), REDLOCK_OK);
    assert_int_equal(node_record(&world, 0).nonce, 7);
}

TEST(a_swap_with_a_database_that_has_an_old_record_is_a_birth) {
    for (uint32_t taker = B; taker <= C; taker++) {
        begin_with_a_paused_holder();
        for (uint32_t node = 0; node < 3; node++) {
            struct record record = node_record(&world, node);
            record.database = 1;
            node_flush(&world, node, true);
            put_record(node, &record);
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

TEST(an_eviction_between_two_pings_is_a_birth_on_nodes_that_kept_no_copies) {
    for (uint32_t run = 0; run < 4; run++) {
        const uint32_t taker = run % 2 == 0 ? B : C;
        begin(3, 0);
        for (uint32_t node = 0; node < 3; node++) {
            node_set(&world, node, "hides_info_from_scripts", run / 2);
        }
        pause_the_holder();
        for (uint32_t node = 0; node < 3; node++) {
            node_set(&world, node, "evicts", 1);
            node_evict(&world, node, "k");
        }
        if (taker == C) {
            join(C, NULL);
        }
        expect_a_guard_for(taker);
        teardown(NULL);
    }
}

TEST(a_step_of_the_nodes_clocks_is_a_birth_for_whoever_sees_it) {
    begin_with_a_paused_holder();
    for (uint32_t node = 0; node < 3; node++) {
        world.nodes[node].skew_ms += 60000;
    }
    expect_a_guard_for(B);
}

TEST(a_step_back_to_before_the_record_does_not_close_a_node_for_good) {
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

TEST(the_first_use_of_a_busy_server_waits_for_one_guard_once) {
    begin(1, 0);
    NODE_RUN(&world, 0, "SET", "cached", "page", "PX", "1000");
    join(A, NULL);
    expect_a_guard_for(A);
    join(B, NULL);
    assert_status(outcome_of(start(B, "other", NULL)), REDLOCK_OK);
}

TEST(a_replica_that_has_run_no_set_is_born_when_it_is_promoted) {
    begin(1, 0);
    node_promote(&world, 0, false);
    join(A, NULL);
    assert_in_range(delay_of(START(A, WAITING)), 9900 + SUCCESSION_MS, 10100 + SUCCESSION_MS);
}

TEST(a_reset_of_the_statistics_is_no_birth) {
    begin(1, 1);
    NODE_RUN(&world, 0, "CONFIG", "RESETSTAT");
    pass_ms(2000);
    assert_status(outcome_of(START(A)), REDLOCK_OK);
}

TEST(a_late_write_does_not_backdate_a_record_that_was_written_after_a_flush) {
    begin(1, 0);
    world.hosts[A].reply_delay_ns[0] = 100 * NS_PER_MS;
    join(A, NULL);
    while (node_record(&world, 0).nonce == 0) {
        pass_ms(1);
    }
    join(B, NULL);
    assert_status(outcome_of(START(B)), REDLOCK_OK);
    pause_until_ms(B, 99000);
    node_flush(&world, 0, false);
    world.hosts[C].reply_delay_ns[0] = 200 * NS_PER_MS;
    join(C, NULL);
    pass_ms(1000);
    assert_in_range(node_clock_ms(&world, 0) - node_record(&world, 0).born_ms, 0, 1000);
    assert_status(outcome_of(START(C)), REDLOCK_RESTARTED);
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

TEST(a_mark_between_the_fences_of_one_batch_is_raised) {
    begin(1, 1);
    /* With a mark that is ahead of the clock, fences count up from it one by one. */
    set_mark(0, "k", (uint64_t)(node_clock_ms(&world, 0) + 1000) * 1000);
    const uint64_t latest = redlock_fence(START(A, .fence = true)->lock);
    set_mark(0, "second", latest + 1);
    launch(A, "first", REDLOCK_OPTIONS(.fence = true));
    const struct actor *second = start(A, "second", REDLOCK_OPTIONS(.fence = true));
    assert_int_equal(redlock_fence(second->lock), latest + 2);
    assert_int_equal(node_look(&world, 0, "second").mark, latest + 2);
}

TEST(marks_cover_the_fences_of_commands_that_are_sent_again_behind_later_ones) {
    enum { LOCKS = 900 };
    static char names[LOCKS][1000];
    begin(1, 1);
    release(START(A, .fence = true));
    pass_ms(50);
    NODE_RUN(&world, 0, "SCRIPT", "FLUSH");
    /* Long names and short writes leave some unsent until the first have been refused. */
    world.short_write_odds = 1;
    const struct actor *first = &actors[actor_count];
    for (int i = 0; i < LOCKS; i++) {
        (void)snprintf(names[i], sizeof names[i], "%0990d", i);
        launch(A, names[i], REDLOCK_OPTIONS(.fence = true));
    }
    pass_ms(2);
    world.short_write_odds = 0;
    for (int i = 0; i < LOCKS; i++) {
        assert_status(outcome_of(&first[i]), REDLOCK_OK);
        assert_true(node_look(&world, 0, names[i]).mark >= redlock_fence(first[i].lock));
    }
}

TEST(with_the_guard_off_a_node_votes_however_young) {
    begin(1, 0);
    host_open(&world.hosts[A], REDLOCK_CLIENT_OPTIONS(.restart_guard_off = true));
    pass_ms(10);
    restart(0);
    assert_in_range(delay_of(START(A, WAITING)), 0, 500);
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

TEST(clients_with_and_without_info_settle_on_one_record) {
    begin(1, 1);
    pause_until_ms(A, 2000);
    node_deny(0, "INFO");
    join(B, NULL);
    pass_ms(100);
    const struct record blind = node_record(&world, 0);
    assert_true(blind.keeps_copies);
    pause_until_ms(B, 99000);
    node_allow(0, "INFO");
    pass_ms(5000);
    assert_int_equal(node_record(&world, 0).nonce, blind.nonce);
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

TEST(an_answer_that_has_waited_out_a_stall_does_not_lower_the_next_fence) {
    begin(1, 2);
    world.hosts[A].reply_delay_ns[0] = 50 * NS_PER_MS;
    until_ms(1020);
    pause_until_ms(A, 30000);
    until_ms(10000);
    struct actor *b = START(B, .fence = true);
    const uint64_t fence = redlock_fence(b->lock);
    release(b);
    pass_ms(10);
    host_crash(&world.hosts[B]);
    node_flush(&world, 0, false);
    join(B, NULL);
    until_ms(29999);
    const struct actor *a = START(A, .fence = true);
    assert_status(outcome_of(a), REDLOCK_OK);
    assert_true(redlock_fence(a->lock) > fence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_flush_is_a_birth),
        TIMELINE(deleting_every_key_is_a_birth_with_init_and_without),
        TIMELINE(a_slow_answer_does_not_put_a_node_back_in_its_guard),
        TIMELINE(an_earlier_record_that_comes_back_is_a_birth),
        TIMELINE(a_restart_from_a_snapshot_is_a_birth_behind_a_proxy_that_keeps_its_connections),
        TIMELINE(a_server_that_keeps_losing_its_scripts_holds_no_vote_back_for_long),
        TIMELINE(a_record_of_a_later_release_is_accepted),
        TIMELINE(a_swap_with_a_database_that_has_an_old_record_is_a_birth),
        TIMELINE(a_swap_and_a_swap_back_let_nobody_in),
        TIMELINE(an_eviction_between_two_pings_is_a_birth_on_nodes_that_kept_no_copies),
        TIMELINE(a_step_of_the_nodes_clocks_is_a_birth_for_whoever_sees_it),
        TIMELINE(a_step_back_to_before_the_record_does_not_close_a_node_for_good),
        TIMELINE(the_default_drift_covers_a_clock_that_is_slewed_by_a_twelfth),
        TIMELINE(a_first_use_of_old_nodes_waits_for_nothing),
        TIMELINE(the_first_use_of_a_busy_server_waits_for_one_guard_once),
        TIMELINE(a_replica_that_has_run_no_set_is_born_when_it_is_promoted),
        TIMELINE(a_reset_of_the_statistics_is_no_birth),
        TIMELINE(a_late_write_does_not_backdate_a_record_that_was_written_after_a_flush),
        TIMELINE(no_guard_is_shorter_than_the_least),
        TIMELINE(a_slow_clock_on_the_only_node_that_missed_a_fence_does_not_lower_the_next),
        TIMELINE(a_fast_client_does_not_make_fences_fall_when_all_marks_are_lost),
        TIMELINE(a_mark_between_the_fences_of_one_batch_is_raised),
        TIMELINE(marks_cover_the_fences_of_commands_that_are_sent_again_behind_later_ones),
        TIMELINE(with_the_guard_off_a_node_votes_however_young),
        TIMELINE(without_info_each_new_connection_is_a_birth),
        TIMELINE(clients_with_and_without_info_settle_on_one_record),
        TIMELINE(one_client_copies_the_marks_for_all),
        TIMELINE(an_answer_that_has_waited_out_a_stall_does_not_lower_the_next_fence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
