/* A holder that puts its keys back on nodes that have lost them, and one that is too late. */
#include "breaker.h"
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

TEST(a_key_that_is_back_in_time_counts_however_late_the_answer_comes) {
    for (int is_in_time = 0; is_in_time <= 1; is_in_time++) {
        begin(1, 2);
        const struct actor *a = START(A, .renew = true);
        const int64_t born_ms = now_ms();
        /* It puts its key back two round trips after it wakes, and hears of that after a third. */
        pause_until_ms(A, born_ms + (is_in_time ? 1900 : 2300));
        restart(0);
        world.hosts[A].reply_delay_ns[0] = 400 * NS_PER_MS;
        pass_ms(20000);
        assert_string_equal(a->events, is_in_time ? "A" : "ARL");
        teardown(NULL);
    }
}

TEST(a_key_that_is_back_in_time_counts_though_its_holder_stalls_before_the_answer) {
    begin(1, 1);
    const struct actor *a = START(A, .renew = true);
    world.hosts[A].reply_delay_ns[0] = 10 * NS_PER_MS;
    restart(0);
    until_key_is_on(0);
    pause_until_ms(A, now_ms() + 3500);
    pass_ms(20000);
    assert_string_equal(a->events, "A");
}

TEST(a_key_that_is_back_in_time_counts_though_the_address_confirms_the_node_only_later) {
    begin(1, 1);
    const struct actor *a = START(A, .renew = true, .ttl_ms = 30000);
    world.hosts[A].reply_delay_ns[0] = 10 * NS_PER_MS;
    restart(0);
    /* Its connection is so slow that it confirms nothing, and for a while it gets no other. */
    const struct link *link = &world.hosts[A].client->endpoints[0].links[FOR_COMMANDS];
    while (link->state != LINK_GREETING) {
        pass_ms(1);
    }
    world.hosts[A].lookups_fail_since_ns = world.now_ns;
    pause_until_ms(A, now_ms() + 4000);
    pass_ms(8000);
    world.hosts[A].lookups_fail_since_ns = 0;
    pass_ms(40000);
    assert_string_equal(a->events, "A");
}

TEST(a_key_that_is_back_after_the_guard_of_a_client_with_a_faster_clock_is_late) {
    begin(1, 0);
    world.hosts[B].fast_ppm = 95000;
    join(A, NULL);
    join(B, NULL);
    const struct actor *a = START(A, .renew = true);
    pass_ms(100);
    node_flush(&world, 0, false);
    const int64_t wake_ms = now_ms() + 2900;
    pause_until_ms(A, wake_ms);
    struct actor *b = launch(B, "k", REDLOCK_OPTIONS(.ttl_ms = 3000, WAITING));
    delay_of(b);
    assert_true(now_ms() < wake_ms);
    release(b);
    until_ms(wake_ms + 100);
    assert_string_equal(a->events, "AL");
}

TEST(a_fast_clock_gains_nothing_from_the_time_before_a_promoted_nodes_birth) {
    for (int64_t back_ms = 5900; back_ms <= 6200; back_ms += 100) {
        begin(1, 0);
        node_set(&world, 0, "backlog", 1);
        world.hosts[B].fast_ppm = 95000;
        join(A, NULL);
        join(B, NULL);
        const struct actor *a = START(A, .ttl_ms = 30000, .renew = true);
        pass_ms(100);
        pause_until_ms(A, now_ms() + back_ms);
        node_promote(&world, 0, false);
        launch(B, "k", REDLOCK_OPTIONS(.ttl_ms = 3000, WAITING));
        pass_ms(back_ms + 100);
        pass_ms_with_one_holder(1000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

static void promote_until_recorded(void) {
    node_promote(&world, 0, true);
    while (node_record(&world, 0).cause != REDLOCK_AGE_PROMOTION) {
        pass_ms(1);
    }
}

TEST(a_holders_slow_clock_gains_nothing_from_that_time_either) {
    begin(1, 0);
    node_set(&world, 0, "backlog", 1);
    world.hosts[A].fast_ppm = -90000;
    join(A, NULL);
    const struct actor *a = START(A, .ttl_ms = 30000, .renew = true);
    pass_ms(100);
    world.hosts[A].delay_ns[0] = world.hosts[A].reply_delay_ns[0] = 10 * NS_PER_MS;
    promote_until_recorded();
    /* A has read the record, and its key is held up until B has come and gone. */
    pass_ms(25);
    cut(A, 0, now_ms() + 6575);
    join(B, NULL);
    struct actor *b = launch(B, "k", REDLOCK_OPTIONS(.ttl_ms = 3000, WAITING));
    assert_in_range(delay_of(b), 6400, 6555);
    release(b);
    pass_ms(40000);
    assert_contains(a->events, "L");
}

static const struct actor *begin_with_a_holder_that_replicas_back(void) {
    begin(1, 0);
    node_set(&world, 0, "backlog", 1);
    world.hosts[A].reply_delay_ns[0] = 10 * NS_PER_MS;
    join(A, NULL);
    return START(A, .renew = true);
}

/* Runs until the node has answered A's ping of that time, and A has yet to read the answer. */
static void until_a_ping_is_answered(int64_t after_ms) {
    const struct link *link = &world.hosts[A].client->endpoints[0].links[FOR_COMMANDS];
    pass_ms(after_ms);
    while (link->session->ping_steps != 0) {
        pass_ms(1);
    }
    while (link->session->ping_steps == 0) {
        pass_ms(1);
    }
    pass_ms(2);
}

TEST(a_holder_that_reads_an_answer_late_before_a_birth_keeps_its_lock) {
    for (int64_t left_ms = 100; left_ms <= 1000; left_ms += 100) {
        const struct actor *a = begin_with_a_holder_that_replicas_back();
        pass_ms(100);
        promote_until_recorded();
        until_a_ping_is_answered(200);
        pause_until_ms(A, now_ms() + (int64_t)redlock_remaining_ms(a->lock) - left_ms);
        pass_ms(20000);
        assert_string_equal(a->events, "ARV");
        teardown(NULL);
    }
}

TEST(a_taker_that_reads_an_answer_late_around_a_birth_gets_a_free_name) {
    for (int64_t after_ms = 200; after_ms < 6000; after_ms += 1000) {
        begin_with_a_holder_that_replicas_back();
        pass_ms(100);
        promote_until_recorded();
        until_a_ping_is_answered(after_ms);
        pause_until_ms(A, now_ms() + 60000);
        pass_ms(59999);
        assert_status(outcome_of(launch(A, "other", NULL)), REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(a_holder_keeps_its_lock_when_all_nodes_are_back_just_before_it_runs_out) {
    for (uint64_t draws = 0; draws < 10; draws++) {
        begin(3, 1);
        world.random += draws;
        const struct actor *a = START(A, .renew = true);
        const int64_t back_ms = now_ms() + (int64_t)redlock_remaining_ms(a->lock) - 400;
        until_ms(3000);
        for (uint32_t node = 0; node < 3; node++) {
            cut(A, node, back_ms);
        }
        until_ms(back_ms - 1);
        restart_all();
        pass_ms(20000);
        assert_string_equal(a->events, "ARV");
        teardown(NULL);
    }
}

/* The round stays open for longer than a holder has to come back. */
TEST(a_vote_from_before_a_birth_does_not_make_up_for_a_late_heal) {
    begin(3, 0);
    host_open(&world.hosts[A], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 20000));
    const struct actor *a = START(A, .ttl_ms = 30000, .renew = true);
    node_kill(&world, 2);
    until_ms(6500);
    world.nodes[1].frozen_until_ns = 13000 * NS_PER_MS;
    until_ms(7500);
    node_flush(&world, 0, false);
    join(B, NULL);
    world.hosts[A].delay_ns[0] = 10 * NS_PER_MS;
    while (inside_backlog(world.hosts[A].client, 0) == 0) {
        pass_ms(1);
    }
    cut(A, 0, 11500);
    until_ms(60000);
    assert_contains(a->events, "L");
}

TEST(a_fast_clock_does_not_cost_a_holder_a_node_that_is_born_within_its_lease) {
    for (uint64_t left_ms = 3300; left_ms <= 3700; left_ms += 400) {
        begin(1, 0);
        node_set(&world, 0, "backlog", 1);
        world.hosts[A].fast_ppm = 95000;
        join(A, NULL);
        const struct actor *a = START(A, .renew = true);
        const int64_t back_ms =
            now_ms() + (int64_t)((redlock_remaining_ms(a->lock) - left_ms) * 1000 / 1095);
        cut(A, 0, back_ms);
        until_ms(back_ms - 1);
        node_promote(&world, 0, true);
        host_reset(&world.hosts[A], 0, 0);
        pass_ms(20000);
        assert_int_equal(strchr(a->events, 'L') != NULL, left_ms < SUCCESSION_MS);
        teardown(NULL);
    }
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

/* The only node has a snapshot with the key of a holder that has since released. */
static void begin_with_a_stale_snapshot(void) {
    begin(1, 3);
    struct actor *earlier_holder = START(C, .ttl_ms = 60000);
    node_save(0);
    release(earlier_holder);
    pass_ms(5);
}

static void restart_from_the_snapshot(void) {
    node_kill(&world, 0);
    node_start_from_snapshot(&world, 0);
}

TEST(a_holder_overwrites_what_an_earlier_hold_has_left) {
    for (int is_reader = 0; is_reader <= 1; is_reader++) {
        begin_with_a_stale_snapshot();
        const struct actor *a = START(A, .renew = true, .shared = is_reader);
        START(B, WAITING);
        restart_from_the_snapshot();
        pass_ms_with_one_holder(30000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

/* Its key is back from a snapshot, to end at 60 s. The holder sleeps until 45 s, too long to heal.
 */
static const struct actor *start_a_holder_that_outlasts_its_key(bool is_reader) {
    begin(1, 2);
    const struct actor *a = START(A, .ttl_ms = 60000, .shared = is_reader);
    until_ms(40000);
    node_save(0);
    assert_status(redlock_extend(a->lock, 60000, NULL, NULL), REDLOCK_OK);
    START(B, .ttl_ms = 5000, .renew = true, WAITING);
    pause_until_ms(A, 45000);
    restart_from_the_snapshot();
    return a;
}

TEST(a_holder_that_is_late_prolongs_its_key_from_a_snapshot) {
    for (int is_reader = 0; is_reader <= 1; is_reader++) {
        const struct actor *a = start_a_holder_that_outlasts_its_key(is_reader);
        const int64_t end_ms = now_ms() + (int64_t)redlock_remaining_ms(a->lock);
        pass_ms_with_one_holder(50000);
        assert_in_range(now_ms() + (int64_t)redlock_remaining_ms(a->lock), end_ms - 1, end_ms + 1);
        pass_ms_with_one_holder(15000);
        assert_string_equal(actors[1].events, "A");
        teardown(NULL);
    }
}

TEST(a_late_holder_polls_with_pauses_until_it_is_answered) {
    const struct actor *a = start_a_holder_that_outlasts_its_key(false);
    node_deny(0, "PTTL");
    until_ms(52000);
    node_allow(0, "PTTL");
    pass_ms_with_one_holder(30000);
    assert_lacks(a->events, "L");
    redlock_stats stats = {.size = sizeof stats};
    assert_status(redlock_client_stats(world.hosts[A].client, &stats), REDLOCK_OK);
    assert_in_range(stats.extensions_failed, 2, 4);
    assert_int_equal(stats.extended, 2);
}

TEST(a_holder_never_overwrites_another_librarys_value) {
    begin(1, 1);
    block(0, "60000");
    node_save(0);
    NODE_RUN(&world, 0, "DEL", "k");
    const struct actor *a = START(A, .renew = true);
    restart_from_the_snapshot();
    pass_ms(4000);
    assert_string_equal(a->events, "AL");
    assert_string_equal(node_look(&world, 0, "k").value, "another library's");
}

TEST(a_holder_never_overwrites_its_seal) {
    for (int is_reader = 0; is_reader <= 1; is_reader++) {
        begin(1, 3);
        START(A, .shared = is_reader);
        assert_status(BREAK(), REDLOCK_OK);
        node_save(0);
        restart_from_the_snapshot();
        pass_ms(2000);
        assert_contains(node_look(&world, 0, "k").value, SEAL_PREFIX);
        teardown(NULL);
    }
}

TEST(an_overwrite_that_is_delayed_until_another_has_the_lock_changes_nothing) {
    for (int is_born_again = 0; is_born_again <= 1; is_born_again++) {
        begin(1, 2);
        START(A, .ttl_ms = 3000);
        node_flush(&world, 0, false);
        while (inside_backlog(world.hosts[A].client, 0) == 0) {
            world_run_until(&world, world.now_ns + 5 * NS_PER_US);
        }
        cut(A, 0, 9000);
        pause_until_ms(A, 99000);
        const struct actor *b = START(B, .ttl_ms = 3000, .renew = true, WAITING);
        until_ms(7500);
        if (is_born_again) {
            node_flush(&world, 0, false);
        }
        until_ms(8999);
        const struct sight before = node_look(&world, 0, "k");
        until_ms(9002);
        assert_string_equal(node_look(&world, 0, "k").value, before.value);
        assert_string_equal(b->events, "A");
        teardown(NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(every_kind_of_holder_keeps_its_lock_when_all_nodes_restart),
        TIMELINE(a_holder_that_was_away_while_another_had_the_name_is_lost),
        TIMELINE(a_key_that_is_back_in_time_counts_however_late_the_answer_comes),
        TIMELINE(a_key_that_is_back_in_time_counts_though_its_holder_stalls_before_the_answer),
        TIMELINE(a_key_that_is_back_in_time_counts_though_the_address_confirms_the_node_only_later),
        TIMELINE(a_key_that_is_back_after_the_guard_of_a_client_with_a_faster_clock_is_late),
        TIMELINE(a_fast_clock_gains_nothing_from_the_time_before_a_promoted_nodes_birth),
        TIMELINE(a_holders_slow_clock_gains_nothing_from_that_time_either),
        TIMELINE(a_holder_that_reads_an_answer_late_before_a_birth_keeps_its_lock),
        TIMELINE(a_taker_that_reads_an_answer_late_around_a_birth_gets_a_free_name),
        TIMELINE(a_holder_keeps_its_lock_when_all_nodes_are_back_just_before_it_runs_out),
        TIMELINE(a_vote_from_before_a_birth_does_not_make_up_for_a_late_heal),
        TIMELINE(a_fast_clock_does_not_cost_a_holder_a_node_that_is_born_within_its_lease),
        TIMELINE(a_node_of_an_earlier_lease_is_not_carried),
        TIMELINE(keys_that_are_deleted_with_no_birth_mean_lost),
        TIMELINE(a_holder_learns_at_once_that_a_clock_step_has_taken_its_keys),
        TIMELINE(a_holder_whose_machine_stood_still_is_lost_and_holds_nobody_up),
        TIMELINE(a_holder_outlives_an_eviction_that_its_renewal_is_the_first_to_see),
        TIMELINE(a_holder_comes_back_to_nodes_that_were_slow_to_load),
        TIMELINE(a_holder_overwrites_what_an_earlier_hold_has_left),
        TIMELINE(a_holder_that_is_late_prolongs_its_key_from_a_snapshot),
        TIMELINE(a_late_holder_polls_with_pauses_until_it_is_answered),
        TIMELINE(a_holder_never_overwrites_another_librarys_value),
        TIMELINE(a_holder_never_overwrites_its_seal),
        TIMELINE(an_overwrite_that_is_delayed_until_another_has_the_lock_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
