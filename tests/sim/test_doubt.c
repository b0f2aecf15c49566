/* Where a majority is not enough, and a quorum must also be unopposed. */
#include "timeline.h"

/* A's long lock is left on n0 alone, and n1 is past a short guard. */
static void begin_with_a_long_lock_half_forgotten(void) {
    begin(3, 1);
    block(2, "2");
    assert_string_equal(START(A, .ttl_ms = 60000)->events, "A");
    pause_until_ms(A, 99000);
    restart(1);
    pass_ms(12000);
}

TEST(a_long_lock_that_one_node_still_shows_keeps_out_a_short_one) {
    begin_with_a_long_lock_half_forgotten();
    world.hosts[B].delay_ns[0] = 100 * NS_PER_MS;
    join(B, NULL);
    assert_status(outcome_of(START(B)), REDLOCK_BUSY);
    const struct actor *b = START(B, WAITING);
    pass_ms_with_one_holder(48000);
    assert_string_equal(b->events, "A");
}

TEST(that_holds_for_every_kind_of_taker) {
    begin_with_a_long_lock_half_forgotten();
    join(B, NULL);
    assert_status(outcome_of(START(B, .fence = true)), REDLOCK_BUSY);
    assert_status(outcome_of(START(B, .shared = true)), REDLOCK_BUSY);
    assert_status(outcome_of(start_all(B, "j k", NULL)), REDLOCK_BUSY);
}

#define BRIEFLY .ttl_ms = REDLOCK_GUARD_MIN_MS

/* The nodes count as old, all clients are busy, and no node has a note of any TTL. */
static void begin_with_short_locks(int64_t phase_ms) {
    begin(3, 0);
    assert_status(init_nodes(NULL, REDLOCK_INIT_AT_ONCE), REDLOCK_OK);
    for (uint32_t host = A; host <= C; host++) {
        join(host, NULL);
        release(START(host, BRIEFLY));
        pass_ms(50);
    }
    pass_ms(500 + phase_ms);
}

/* A asks for a long lock, which n2 refuses and n0 hears of late. n1 grants it, and is flushed. */
static struct actor *start_a_long_lock_unevenly(int64_t delay_ms) {
    block(2, "50");
    world.hosts[A].delay_ns[0] = delay_ms * NS_PER_MS;
    struct actor *a = START(A, .ttl_ms = 60000);
    world.hosts[A].delay_ns[0] = 0;
    node_flush(&world, 1, false);
    release(start(C, "other", REDLOCK_OPTIONS(BRIEFLY)));
    return a;
}

/* B takes the name after a short guard, and before A hears of its last vote. */
static void expect_to_lose_to_a_short_lock(const struct actor *a) {
    pass_ms(3400);
    assert_status(outcome_of(START(B, BRIEFLY)), REDLOCK_OK);
    pass_ms_with_one_holder(3000);
    assert_string_equal(a->events, "F");
}

TEST(a_vote_that_spans_a_short_guard_is_not_enough) {
    begin_with_short_locks(0);
    block(0, "4500");
    const struct actor *a = start_a_long_lock_unevenly(4600);
    pause_until_ms(A, now_ms() + 4800);
    expect_to_lose_to_a_short_lock(a);
}

TEST(a_slow_vote_gives_every_kind_of_lock_if_its_keys_are_still_there) {
    begin(3, 0);
    host_open(&world.hosts[A], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 8000));
    release(START(A, .fence = true));
    const redlock_options *const takers[] = {
        REDLOCK_OPTIONS(), REDLOCK_OPTIONS(.fence = true), REDLOCK_OPTIONS(.owner = "a"),
        REDLOCK_OPTIONS(.shared = true), REDLOCK_OPTIONS(.slots = 2, .fence = true)};
    for (size_t i = 0; i < COUNT_OF(takers); i++) {
        pass_ms(100);
        for (uint32_t node = 0; node < 3; node++) {
            world.nodes[node].frozen_until_ns = world.now_ns + 2 * NS_PER_S;
        }
        struct actor *a = launch(A, "k", takers[i]);
        assert_status(outcome_of(a), REDLOCK_OK);
        assert_int_equal(redlock_fence(a->lock) > 1000000, takers[i]->fence);
        release(a);
    }
}

TEST(notes_that_were_read_just_after_a_birth_may_lack_a_long_lock) {
    for (int64_t phase_ms = 0; phase_ms < 1000; phase_ms += 50) {
        begin_with_short_locks(phase_ms);
        const int64_t start_ms = now_ms();
        const struct actor *a = start_a_long_lock_unevenly(400);
        cut(A, 1, 99000);
        until_ms(start_ms + 390);
        pause_until_ms(B, start_ms + 3050);
        until_ms(start_ms + 3049);
        launch(B, "k", REDLOCK_OPTIONS(BRIEFLY));
        pass_ms_with_one_holder(1000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

/* A's long lock is left on n2 alone, which B writes to last. */
static void begin_with_a_long_lock_on_the_last_node(void) {
    begin(3, 1);
    block(0, "2");
    START(A, .ttl_ms = 60000);
    pause_until_ms(A, 99000);
    node_flush(&world, 1, false);
    join(B, NULL);
    release(start(B, "other", REDLOCK_OPTIONS(.fence = true)));
    pass_ms(12000);
}

TEST(a_client_that_stalls_between_its_writes_does_not_pass_over_the_last_node) {
    for (uint64_t draws = 0; draws < 300; draws++) {
        begin_with_a_long_lock_on_the_last_node();
        world.random += draws;
        world.stall_odds = 3;
        world.short_write_odds = draws % 4 == 0 ? 0 : 3;
        world.stall_ns = 3 * NS_PER_S;
        assert_int_not_equal(
            outcome_of(launch(B, "k", REDLOCK_OPTIONS(.wait_ms = draws % 3 * 10000))), REDLOCK_OK);
        world.stall_odds = world.short_write_odds = 0;
        teardown(NULL);
    }
}

static uint32_t writes;
static uint32_t short_writes;

/* B's socket to n2 takes one byte and is then full for some writes. B stalls before the next. */
static size_t fill_and_stall(const struct wire *wire, size_t length) {
    if (wire->host != &world.hosts[B] || wire->node != 2) {
        return length;
    }
    if (++writes <= short_writes) {
        return writes == 1 ? 1 : 0;
    }
    world.before_write = NULL;
    host_stall(wire->host, 3 * NS_PER_S);
    return length;
}

TEST(nor_does_one_that_stalls_before_the_end_of_a_command_has_left) {
    for (short_writes = 1; short_writes <= 8; short_writes++) {
        begin_with_a_long_lock_on_the_last_node();
        writes = 0;
        world.before_write = fill_and_stall;
        assert_int_not_equal(outcome_of(launch(B, "k", NULL)), REDLOCK_OK);
        assert_int_equal(writes, short_writes + 1);
        teardown(NULL);
    }
}

TEST(a_stall_before_the_quorum_leaves_a_far_node_its_whole_timeout) {
    for (uint64_t draws = 0; draws < 30; draws++) {
        begin_with_a_long_lock_on_the_last_node();
        world.random += draws;
        world.hosts[B].delay_ns[2] = 150 * NS_PER_MS;
        NODE_RUN(&world, 2, "SCRIPT", "FLUSH");
        world.stall_odds = 3;
        world.stall_ns = 2 * NS_PER_S;
        const struct actor *b = START(B, .fence = true);
        world.stall_odds = 0;
        assert_int_not_equal(outcome_of(b), REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(a_client_that_is_paused_after_its_quorum_still_asks_a_node_that_has_lost_its_scripts) {
    for (int64_t pause_ms = 900; pause_ms <= 1200; pause_ms += 10) {
        begin_with_a_long_lock_on_the_last_node();
        world.hosts[B].delay_ns[2] = 20 * NS_PER_MS;
        NODE_RUN(&world, 2, "SCRIPT", "FLUSH");
        const struct actor *b = launch(B, "k", REDLOCK_OPTIONS(.fence = true));
        pass_ms(2);
        pause_until_ms(B, now_ms() + pause_ms);
        assert_status(outcome_of(b), REDLOCK_BUSY);
        teardown(NULL);
    }
}

TEST(it_also_waits_for_a_node_that_is_still_connecting) {
    for (int64_t pause_ms = 400; pause_ms <= 800; pause_ms += 40) {
        begin_with_a_long_lock_on_the_last_node();
        world.hosts[C].delay_ns[2] = 300 * NS_PER_MS;
        join(C, NULL);
        const struct actor *c = launch(C, "k", NULL);
        until_key_is_on(0);
        pass_ms(1);
        world.hosts[C].delay_ns[2] = 20 * NS_PER_MS;
        pause_until_ms(C, now_ms() + pause_ms);
        assert_status(outcome_of(c), REDLOCK_BUSY);
        teardown(NULL);
    }
}

TEST(a_plain_set_that_takes_an_evicted_key_does_not_hide_the_long_lock) {
    begin(3, 2);
    release(START(B));
    pause_until_ms(B, 80000);
    node_set(&world, 0, "evicts", 1);
    join(C, NULL);
    until_ms(65000);
    block(2, "2");
    assert_status(outcome_of(START(A, .ttl_ms = 60000)), REDLOCK_OK);
    pause_until_ms(A, 999000);
    node_flush(&world, 1, false);
    until_ms(79999);
    node_evict(&world, 0, "k");
    assert_status(outcome_of(launch(B, "k", NULL)), REDLOCK_BUSY);
}

TEST(a_late_vote_does_not_count_for_the_round_that_raises_a_fence) {
    begin_with_short_locks(0);
    set_mark(1, "k", 1800000009000000);
    block(2, "4500");
    world.hosts[A].delay_ns[0] = world.hosts[A].delay_ns[1] = 10 * NS_PER_MS;
    world.hosts[A].delay_ns[2] = 4600 * NS_PER_MS;
    const struct actor *a = launch(A, "k", REDLOCK_OPTIONS(.ttl_ms = 60000, .fence = true));
    pass_ms(1);
    world.hosts[A].delay_ns[2] = 0;
    /* One flush comes before the second round, and one after it. */
    pass_ms(24);
    node_flush(&world, 0, false);
    pass_ms(10);
    node_flush(&world, 1, false);
    pause_until_ms(A, now_ms() + 4800);
    release(start(C, "other", REDLOCK_OPTIONS(BRIEFLY)));
    expect_to_lose_to_a_short_lock(a);
}

TEST(a_node_that_keeps_answering_too_late_opposes_nothing) {
    begin(3, 1);
    restart(1);
    restart(2);
    pass_ms(12000);
    world.hosts[A].delay_ns[2] = 600 * NS_PER_MS;
    for (int i = 0; i < 100; i++) {
        const char name[] = {'k', (char)('0' + i / 10), (char)('0' + i % 10), '\0'};
        launch(A, name, NULL);
        pass_ms(50);
    }
    for (size_t i = 0; i < actor_count; i++) {
        assert_status(outcome_of(&actors[i]), REDLOCK_OK);
    }
}

TEST(old_nodes_decide_at_the_quorum) {
    begin(3, 1);
    block(0, "60000");
    assert_status(outcome_of(START(A)), REDLOCK_OK);
}

TEST(a_dead_node_opposes_nothing) {
    begin(3, 1);
    restart(1);
    node_kill(&world, 0);
    pass_ms(12000);
    assert_string_equal(START(A)->events, "A");
}

TEST(lists_that_share_one_node_exclude_each_other) {
    for (int64_t apart_ms = 0; apart_ms < 3000; apart_ms = 2 * apart_ms + 1) {
        begin(5, 0);
        join(A, "n0 n1 n2");
        join(B, "n2 n3 n4");
        launch(A, "k", REDLOCK_OPTIONS(.renew = true, WAITING));
        pass_ms(apart_ms);
        launch(B, "k", REDLOCK_OPTIONS(.renew = true, WAITING));
        pass_ms_with_one_holder(20000);
        assert_int_equal(strlen(actors[0].events) + strlen(actors[1].events), 1);
        teardown(NULL);
    }
}

TEST(programs_with_different_lists_and_names_both_go_on_locking) {
    begin(3, 0);
    join(A, "n0");
    join(B, "n0 n1 n2");
    for (int round = 0; round < 5; round++) {
        struct actor *a = start(A, "a", NULL);
        struct actor *b = start(B, "b", NULL);
        assert_status(outcome_of(a), REDLOCK_OK);
        assert_status(outcome_of(b), REDLOCK_OK);
        release(a);
        release(b);
        pass_ms(1000);
    }
}

TEST(a_rival_list_is_not_forgotten_with_the_node_that_the_two_share) {
    for (int64_t phase_ms = 0; phase_ms < 1000; phase_ms += 90) {
        begin(5, 0);
        join(A, "n0 n1 n2");
        const struct actor *a = START(A, .renew = true, WAITING);
        pass_ms(1500);
        join(B, "n2 n3 n4");
        START(B, .renew = true, WAITING);
        pass_ms(3000 + phase_ms);
        node_flush(&world, 2, false);
        pass_ms_with_one_holder(15000);
        assert_string_equal(a->events, "A");
        teardown(NULL);
    }
}

static void step_all_clocks(int64_t ms) {
    for (uint32_t node = 0; node < world.node_count; node++) {
        world.nodes[node].skew_ms += ms;
    }
}

TEST(a_lock_of_a_day_opposes_for_a_day) {
    begin(3, 0);
    assert_status(init_nodes(NULL, REDLOCK_INIT_AT_ONCE), REDLOCK_OK);
    join(A, NULL);
    block(2, "50");
    assert_status(outcome_of(START(A, .ttl_ms = 24 * 3600000)), REDLOCK_OK);
    host_crash(&world.hosts[A]);
    restart(1);
    step_all_clocks(2 * 3600000);
    join(B, NULL);
    assert_status(outcome_of(START(B)), REDLOCK_BUSY);
}

TEST(a_stale_key_opposes_only_for_the_longest_ttl_that_its_node_knows) {
    begin(3, 1);
    restart(1);
    block(0, "600000");
    pass_ms(11000);
    assert_status(outcome_of(START(A)), REDLOCK_OK);
    release(&actors[0]);
    join(B, NULL);
    start(B, "long", REDLOCK_OPTIONS(.ttl_ms = 60000));
    pass_ms(1100);
    assert_status(outcome_of(START(A)), REDLOCK_BUSY);
}

TEST(a_rival_list_holds_a_client_back_only_for_the_nodes_that_it_may_share) {
    for (uint32_t restarted = 0; restarted <= 1; restarted++) {
        begin(3, 0);
        join(A, "n0");
        release(start(A, "other", NULL));
        join(B, NULL);
        pass_ms(2000);
        delay_of(launch(B, "first", REDLOCK_OPTIONS(WAITING)));
        restart(restarted);
        pass_ms(1500);
        assert_status(outcome_of(START(B)), restarted == 0 ? REDLOCK_RESTARTED : REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(a_client_that_has_been_idle_knows_of_a_rival_list_that_came_meanwhile) {
    begin(5, 0);
    join(A, "n0 n1 n2");
    release(start(A, "other", NULL));
    pass_ms(10000);
    join(B, "n2 n3 n4");
    delay_of(launch(B, "k", REDLOCK_OPTIONS(WAITING)));
    world.hosts[A].delay_ns[2] = 50 * NS_PER_MS;
    assert_status(outcome_of(START(A)), REDLOCK_BUSY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_long_lock_that_one_node_still_shows_keeps_out_a_short_one),
        TIMELINE(that_holds_for_every_kind_of_taker),
        TIMELINE(a_vote_that_spans_a_short_guard_is_not_enough),
        TIMELINE(a_slow_vote_gives_every_kind_of_lock_if_its_keys_are_still_there),
        TIMELINE(notes_that_were_read_just_after_a_birth_may_lack_a_long_lock),
        TIMELINE(a_client_that_stalls_between_its_writes_does_not_pass_over_the_last_node),
        TIMELINE(nor_does_one_that_stalls_before_the_end_of_a_command_has_left),
        TIMELINE(a_stall_before_the_quorum_leaves_a_far_node_its_whole_timeout),
        TIMELINE(
            a_client_that_is_paused_after_its_quorum_still_asks_a_node_that_has_lost_its_scripts),
        TIMELINE(it_also_waits_for_a_node_that_is_still_connecting),
        TIMELINE(a_plain_set_that_takes_an_evicted_key_does_not_hide_the_long_lock),
        TIMELINE(a_late_vote_does_not_count_for_the_round_that_raises_a_fence),
        TIMELINE(a_node_that_keeps_answering_too_late_opposes_nothing),
        TIMELINE(old_nodes_decide_at_the_quorum),
        TIMELINE(a_dead_node_opposes_nothing),
        TIMELINE(lists_that_share_one_node_exclude_each_other),
        TIMELINE(programs_with_different_lists_and_names_both_go_on_locking),
        TIMELINE(a_rival_list_is_not_forgotten_with_the_node_that_the_two_share),
        TIMELINE(a_lock_of_a_day_opposes_for_a_day),
        TIMELINE(a_stale_key_opposes_only_for_the_longest_ttl_that_its_node_knows),
        TIMELINE(a_rival_list_holds_a_client_back_only_for_the_nodes_that_it_may_share),
        TIMELINE(a_client_that_has_been_idle_knows_of_a_rival_list_that_came_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
