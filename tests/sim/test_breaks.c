/* Breaks, and the holders that they end. */
#include "breaker.h"

TEST(a_broken_holder_is_told_and_its_release_frees_the_name) {
    begin(3, 3);
    struct actor *a = START(A, .renew = true, .owner = "alice");
    struct actor *b = START(B, WAITING);
    assert_contains(redlock_describe(b->lock), "busy, held by \"alice\"");
    assert_status(BREAK(), REDLOCK_OK);
    assert_string_equal(seen.log, "held alice;");
    assert_in_range(seen.latest.free_in_ms, 9980, 10000);
    until_ms(3400);
    assert_string_equal(a->events, "AL");
    assert_status(redlock_lock_status(a->lock), REDLOCK_BROKEN);
    assert_contains(redlock_describe(b->lock), "broken but not yet let go by \"alice\"");
    release(a);
    assert_in_range(delay_of(b), 0, 2);
}

TEST(a_broken_holder_that_is_cut_off_keeps_the_name_closed_while_it_is_valid) {
    begin(3, 3);
    struct actor *a = START(A, .renew = true);
    struct actor *b = START(B, WAITING);
    for (uint32_t node = 0; node < 3; node++) {
        cut(A, node, 99000);
    }
    assert_status(BREAK(), REDLOCK_OK);
    assert_in_range(delay_of(b), 9980, 10030);
    assert_string_equal(a->events, "ARL");
}

/* A's key on n0 is about to expire, and the break cannot reach n2. */
static void break_on_a_bare_majority(const char *left_on_n0_ms) {
    begin(3, 3);
    struct actor *a = START(A, .ttl_ms = 10000);
    char token[TOKEN_LENGTH + 1];
    span_copy(token, sizeof token, span_of(node_look(&world, 0, "k").value));
    NODE_RUN(&world, 0, left_on_n0_ms != NULL ? "PEXPIRE" : "DEL", "k", left_on_n0_ms);
    cut(C, 2, 99000);
    cut(A, 1, 99000);
    assert_status(BREAK(), REDLOCK_OK);
    until_ms(5000);
    /* Its heal, from a round long past, lands late. */
    NODE_RUN(&world, 0, "SET", "k", token, "NX", "PX", "10000");
    assert_status(redlock_extend(a->lock, 10000, NULL, NULL), REDLOCK_OK);
    until_ms(10000);
    assert_int_equal(redlock_remaining_ms(a->lock), 0);
}

TEST(a_seal_that_would_expire_is_lengthened_against_a_late_heal) {
    break_on_a_bare_majority("2000");
}

TEST(a_free_node_is_sealed_against_a_late_heal) {
    break_on_a_bare_majority(NULL);
}

/* Returns whether the break succeeded. */
static bool finish_break_and_check_its_word(const struct actor *holder) {
    if (finish_break() != REDLOCK_OK) {
        return false;
    }
    until_ms(seen.at_ms + (int64_t)seen.latest.free_in_ms + 1);
    assert_int_equal(redlock_remaining_ms(holder->lock), 0);
    return true;
}

/* n0 is sealed at once. The holder renews on the others before their seals land, and those answer
 * too late for the break's first round. Returns whether the break succeeded. */
static bool break_past_a_renewal(bool shared, int64_t stall_ms) {
    begin_with_a_breaker();
    struct actor *a = START(A, .ttl_ms = 9000, .renew = true, .shared = shared);
    const int64_t renewal_ms = now_ms() + (int64_t)redlock_remaining_ms(a->lock) - 6000;
    until_ms(renewal_ms - 100);
    start_break_up_to_its_seals(NULL);
    cut(C, 1, renewal_ms + stall_ms);
    cut(C, 2, renewal_ms + stall_ms);
    cut(A, 0, 99000);
    finish_break();
    cut(A, 1, 99000);
    cut(A, 2, 99000);
    const bool has_succeeded = finish_break_and_check_its_word(a);
    teardown(NULL);
    return has_succeeded;
}

TEST(a_break_learns_the_expiry_of_a_seal_whose_answer_it_has_missed) {
    uint32_t successes = 0;
    for (int64_t stall_ms = 4; stall_ms <= 160; stall_ms += 4) {
        successes += break_past_a_renewal(false, stall_ms);
        successes += break_past_a_renewal(true, stall_ms);
    }
    /* The longer stalls use up its rounds, and leave it unconfirmed. */
    assert_true(successes >= 10);
}

/* The look misses n2, whose answer then comes among the rounds of seals. */
TEST(a_break_that_has_sealed_a_leftover_does_not_take_the_holder_for_gone) {
    begin_with_a_breaker();
    block(0, "5000");
    START(A, .ttl_ms = 9000, .renew = true);
    until_ms(1000);
    cut(C, 2, 1150);
    start_break_up_to_its_seals(NULL);
    assert_status(finish_break(), REDLOCK_UNCONFIRMED);
    assert_contains(node_look(&world, 0, "k").value, SEAL_PREFIX);
}

TEST(a_break_of_one_owner_does_not_take_it_for_gone_when_another_reader_joins) {
    begin_with_a_breaker();
    START(A, .ttl_ms = 9000, .renew = true, .shared = true, .owner = "a");
    until_ms(1000);
    start_break_up_to_its_seals(REDLOCK_BREAK_OPTIONS(.owner = "a"));
    cut(C, 1, 1075);
    cut(C, 2, 1180);
    pass_ms(7);
    struct actor *b = START(B, .ttl_ms = 9000, .renew = true, .shared = true, .owner = "b");
    assert_status(finish_break(), REDLOCK_UNCONFIRMED);
    assert_string_equal(b->events, "A");
}

/* The successor on n1 might as well be the holder under a new token, with n2 for a quorum. */
TEST(a_break_that_cannot_tell_whether_the_holder_has_left_spares_its_successor) {
    begin(3, 3);
    struct actor *a = START(A, .ttl_ms = 60000);
    struct actor *b = START(B, .ttl_ms = 900, .renew = true, WAITING);
    node_kill(&world, 2);
    world.hosts[C].delay_ns[0] = 2 * NS_PER_MS;
    world.hosts[C].delay_ns[1] = 12 * NS_PER_MS;
    start_break(NULL);
    pass_ms(104);
    release(a);
    assert_status(finish_break(), REDLOCK_UNCONFIRMED);
    until_ms(3000);
    assert_string_equal(b->events, "A");
}

static void let_n1_answer(redlock_lock *lock, redlock_status status, void *data) {
    (void)lock, (void)status, (void)data;
    cut(C, 1, 0);
}

TEST(a_break_heeds_an_expiry_that_comes_between_a_round_and_its_verdict) {
    begin_with_a_breaker();
    struct actor *a = START(A, .ttl_ms = 9000);
    until_ms(3000);
    node_deny(1, "SET");
    node_deny(2, "SET");
    start_break_up_to_its_seals(NULL);
    /* The first round seals only n0. The second seals n1, on top of an extension. */
    pass_ms(20);
    node_allow(1, "SET");
    cut(A, 0, 99000);
    assert_status(redlock_extend(a->lock, 9000, NULL, NULL), REDLOCK_OK);
    pass_ms(10);
    assert_contains(node_look(&world, 1, "k").value, SEAL_PREFIX);
    cut(C, 1, 99000);
    pass_ms(10);
    /* The turn that gives up on n1 has more to tell than one turn may. */
    world.hosts[C].paused_until_ns = world.now_ns + 60 * NS_PER_MS;
    for (int i = 0; i < 5000; i++) {
        struct actor *other = launch(C, "other", NULL);
        redlock_release(other->lock, let_n1_answer, NULL);
        other->lock = NULL;
    }
    assert_true(finish_break_and_check_its_word(a));
}

/* The seal for n1 is held up for longer than n0's lasts, and meanwhile the reader heals n0. */
TEST(a_round_that_outlasts_its_own_seals_does_not_count) {
    begin(3, 2);
    pass_ms(10);
    world.nodes[2].refuses_connections = true;
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 2000));
    until_ms(6000);
    block(1, "107");
    struct actor *reader = START(A, .ttl_ms = 300, .renew = true, .shared = true);
    until_ms(6035);
    start_break_up_to_its_seals(NULL);
    until_ms(6120);
    cut(C, 1, 6950);
    until_ms(6630);
    cut(A, 1, 6955);
    assert_true(finish_break_and_check_its_word(reader));
}

TEST(a_break_succeeds_at_whatever_moment_of_it_the_lock_expires) {
    for (uint64_t ttl_ms = 20; ttl_ms < 160; ttl_ms += 3) {
        begin(3, 3);
        struct actor *a = START(A, .ttl_ms = ttl_ms, .shared = ttl_ms % 2 == 0);
        start_break_up_to_its_seals(NULL);
        assert_true(finish_break_and_check_its_word(a));
        teardown(NULL);
    }
}

/* The nodes are so near that all of a break's rounds would fit into that millisecond. */
TEST(a_break_succeeds_in_the_last_millisecond_of_a_lock) {
    for (int64_t start_us = 99000; start_us < 103000; start_us += 100) {
        begin(3, 3);
        struct actor *a = START(A, .ttl_ms = 100);
        world.jitter_ns = 20 * NS_PER_US;
        world_run_until(&world, start_us * NS_PER_US);
        start_break(NULL);
        assert_true(finish_break_and_check_its_word(a));
        teardown(NULL);
    }
}

TEST(a_former_holders_release_does_not_open_a_name_that_is_broken) {
    begin(3, 3);
    struct actor *a = START(A, .ttl_ms = 100);
    until_ms(200);
    struct actor *b = START(B, .ttl_ms = 5000);
    assert_status(BREAK(), REDLOCK_OK);
    release(a);
    assert_string_equal(START(C, .ttl_ms = 5000)->events, "F");
    assert_true(redlock_remaining_ms(b->lock) > 0);
}

TEST(a_release_at_any_moment_of_a_break_leaves_the_name_free) {
    for (int64_t release_ms = 0; release_ms < 120; release_ms += 3) {
        begin(3, 3);
        struct actor *a = START(A, .ttl_ms = 60000);
        for (uint32_t node = 0; node < 3; node++) {
            world.hosts[C].delay_ns[node] = (5 + 3 * node) * NS_PER_MS;
        }
        start_break(NULL);
        pass_ms(release_ms);
        release(a);
        assert_status(finish_break(), REDLOCK_OK);
        pass_ms(50);
        assert_string_equal(START(B, .ttl_ms = 60000)->events, "A");
        teardown(NULL);
    }
}

TEST(a_release_that_overtakes_a_far_nodes_seal_leaves_that_node_free) {
    for (int64_t release_ms = 0; release_ms < 300; release_ms += 3) {
        begin(3, 3);
        struct actor *a = START(A, .ttl_ms = 60000);
        world.hosts[C].delay_ns[2] = 20 * NS_PER_MS;
        start_break(NULL);
        pass_ms(release_ms);
        release(a);
        assert_status(finish_break(), REDLOCK_OK);
        pass_ms(50);
        assert_null(node_leftover(&world, 2));
        teardown(NULL);
    }
}

TEST(a_break_succeeds_at_whatever_moment_of_it_the_last_reader_leaves) {
    for (int64_t release_ms = 0; release_ms < 300; release_ms += 3) {
        begin(3, 3);
        struct actor *a = START(A, .ttl_ms = 60000, .shared = true);
        node_kill(&world, 2);
        world.hosts[C].delay_ns[1] = 20 * NS_PER_MS;
        start_break(NULL);
        pass_ms(release_ms);
        release(a);
        assert_status(finish_break(), REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(a_break_keeps_to_its_owner_and_to_keys_that_expire) {
    begin(3, 3);
    assert_status(BREAK(), REDLOCK_OK);
    assert_string_equal(seen.log, "free ;");
    struct actor *a = START(A, .ttl_ms = 300, .renew = true, .owner = "alice");
    assert_status(BREAK(.owner = "alic"), REDLOCK_BUSY);
    assert_status(BREAK(.owner = "bob", .force = true), REDLOCK_BUSY);
    pass_ms(1000);
    assert_string_equal(a->events, "A");
    assert_status(BREAK(.owner = "alice", .force = true), REDLOCK_OK);
    assert_null(node_leftover(&world, 0));

    NODE_RUN(&world, 0, "SET", "k", "data");
    NODE_RUN(&world, 1, "HSET", "k", "field", "data");
    assert_status(BREAK(.force = true), REDLOCK_BUSY);
    assert_string_equal(node_look(&world, 0, "k").value, "data");
}

TEST(an_offer_on_one_node_does_not_hide_the_holder_from_a_break) {
    begin(3, 3);
    NODE_RUN(&world, 0, "SET", "k", "redlock:offer:1:someone+", "PX", "500");
    struct actor *a = START(A, .renew = true);
    node_deny(2, "PTTL");
    assert_status(BREAK(), REDLOCK_OK);
    pass_ms(4000);
    assert_string_equal(a->events, "AL");
}

static void ignore_receipt(const char *receipt, redlock_status status, void *data) {
    (void)receipt, (void)data;
    assert_status(status, REDLOCK_OK);
}

TEST(a_break_follows_a_lock_that_is_detached_under_it) {
    begin(3, 3);
    struct actor *a = START(A);
    start_distant_break(NULL);
    /* Two round trips look for slots, and the third is on its way back. */
    pass_ms(55);
    cut(A, 0, 99000);
    assert_status(redlock_detach(a->lock, ignore_receipt, NULL), REDLOCK_OK);
    a->lock = NULL;
    finish_break();
    assert_contains(node_look(&world, 1, "k").value, SEAL_PREFIX);
    pass_ms(1000);
}

TEST(another_programs_odd_values_are_locks_like_any_other) {
    static const char *const values[] = {
        "worker 7 on host-a.example.com.",
        "0123456789012345678901--------1:redlock:99999999999999999999:0:0:x"};
    begin(1, 3);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        NODE_RUN(&world, 0, "SET", "k", values[i], "PX", "9000");
        assert_status(BREAK(.force = true), REDLOCK_OK);
        assert_null(node_leftover(&world, 0));
    }
}

TEST(of_many_readers_all_are_counted_and_a_few_are_named) {
    begin(1, 3);
    for (int i = 0; i < 40; i++) {
        START(A, .shared = true, .owner = "a");
    }
    assert_status(BREAK(.owner = "a"), REDLOCK_BUSY);
    assert_string_equal(seen.log, "shared a, ...;");
    assert_int_equal(seen.latest.readers, 40);
}

TEST(a_break_without_a_quorum_says_so) {
    begin(3, 3);
    START(A, .ttl_ms = 10000);
    node_deny(0, "SET");
    node_deny(1, "SET");
    assert_status(BREAK(), REDLOCK_UNCONFIRMED);
    node_kill(&world, 0);
    node_kill(&world, 1);
    assert_status(BREAK(), REDLOCK_NO_QUORUM);
}

TEST(a_break_ends_readers_groups_and_other_libraries_locks) {
    begin(3, 3);
    struct actor *first = START(A, .ttl_ms = 900, .renew = true, .shared = true, .owner = "b");
    struct actor *second = START(B, .ttl_ms = 900, .renew = true, .shared = true, .owner = "a");
    assert_status(BREAK(.owner = "a"), REDLOCK_BUSY);
    assert_status(BREAK(), REDLOCK_OK);
    assert_string_equal(seen.log, "shared a, b;");
    pass_ms(400);
    assert_status(redlock_lock_status(first->lock), REDLOCK_BROKEN);
    release(first);
    release(second);
    struct actor *group =
        start_all(A, "j k", REDLOCK_OPTIONS(.ttl_ms = 900, .renew = true, WAITING));
    assert_in_range(delay_of(group), 450, 520);

    assert_status(BREAK(), REDLOCK_OK);
    pass_ms(400);
    assert_string_equal(group->events, "AL");
    assert_status(redlock_lock_status(group->lock), REDLOCK_BROKEN);
    release(group);
    pass_ms(3);

    block(0, "700");
    block(1, "700");
    assert_status(BREAK(), REDLOCK_OK);
    assert_in_range(delay_of(START(B, .ttl_ms = 900, WAITING)), 680, 730);
}

TEST(a_break_of_a_semaphore_takes_every_slot_or_one_owners) {
    begin(3, 3);
    struct actor *a = START(A, .slots = 2, .ttl_ms = 900, .renew = true, .owner = "alice");
    struct actor *b = START(B, .slots = 2, .ttl_ms = 900, .renew = true, .owner = "bob");
    assert_status(BREAK(.owner = "carol"), REDLOCK_BUSY);
    assert_status(BREAK(.owner = "bob"), REDLOCK_OK);
    pass_ms(400);
    assert_string_equal(a->events, "A");
    assert_string_equal(b->events, "AL");
    assert_lacks(redlock_describe(b->lock), "slow");
    assert_status(BREAK(), REDLOCK_OK);
    assert_int_equal(seen.count, 2);
    pass_ms(400);
    assert_string_equal(a->events, "AL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_broken_holder_is_told_and_its_release_frees_the_name),
        TIMELINE(a_broken_holder_that_is_cut_off_keeps_the_name_closed_while_it_is_valid),
        TIMELINE(a_seal_that_would_expire_is_lengthened_against_a_late_heal),
        TIMELINE(a_free_node_is_sealed_against_a_late_heal),
        TIMELINE(a_break_learns_the_expiry_of_a_seal_whose_answer_it_has_missed),
        TIMELINE(a_break_that_has_sealed_a_leftover_does_not_take_the_holder_for_gone),
        TIMELINE(a_break_of_one_owner_does_not_take_it_for_gone_when_another_reader_joins),
        TIMELINE(a_break_that_cannot_tell_whether_the_holder_has_left_spares_its_successor),
        TIMELINE(a_break_heeds_an_expiry_that_comes_between_a_round_and_its_verdict),
        TIMELINE(a_round_that_outlasts_its_own_seals_does_not_count),
        TIMELINE(a_break_succeeds_at_whatever_moment_of_it_the_lock_expires),
        TIMELINE(a_break_succeeds_in_the_last_millisecond_of_a_lock),
        TIMELINE(a_former_holders_release_does_not_open_a_name_that_is_broken),
        TIMELINE(a_release_at_any_moment_of_a_break_leaves_the_name_free),
        TIMELINE(a_release_that_overtakes_a_far_nodes_seal_leaves_that_node_free),
        TIMELINE(a_break_succeeds_at_whatever_moment_of_it_the_last_reader_leaves),
        TIMELINE(a_break_keeps_to_its_owner_and_to_keys_that_expire),
        TIMELINE(an_offer_on_one_node_does_not_hide_the_holder_from_a_break),
        TIMELINE(a_break_follows_a_lock_that_is_detached_under_it),
        TIMELINE(another_programs_odd_values_are_locks_like_any_other),
        TIMELINE(of_many_readers_all_are_counted_and_a_few_are_named),
        TIMELINE(a_break_without_a_quorum_says_so),
        TIMELINE(a_break_ends_readers_groups_and_other_libraries_locks),
        TIMELINE(a_break_of_a_semaphore_takes_every_slot_or_one_owners),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
