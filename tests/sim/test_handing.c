/* Minimum holds, and locks that are detached and adopted. */
#include "timeline.h"

static char receipt[REDLOCK_RECEIPT_SIZE];
static redlock_status detached;

static void on_receipt(const char *text, redlock_status status, void *data) {
    (void)data;
    span_copy(receipt, sizeof receipt, span_of(text != NULL ? text : ""));
    detached = status;
}

static redlock_status detach(struct actor *actor) {
    detached = REDLOCK_PENDING;
    assert_status(redlock_detach(actor->lock, on_receipt, NULL), REDLOCK_OK);
    assert_int_equal(redlock_remaining_ms(actor->lock), 0);
    actor->lock = NULL;
    while (detached == REDLOCK_PENDING) {
        pass_ms(1);
    }
    return detached;
}

static struct actor *adopt(uint32_t host) {
    struct actor *actor = actor_create();
    assert_status(
        redlock_adopt(world.hosts[host].client, receipt, NULL, actor_on_event, actor, &actor->lock),
        REDLOCK_OK);
    return actor;
}

static void on_extended(const char *text, redlock_status status, void *data) {
    if (text != NULL) {
        on_receipt(text, status, data);
    }
    detached = status;
}

static redlock_status extend_receipt(uint32_t host) {
    detached = REDLOCK_PENDING;
    assert_status(redlock_extend_receipt(world.hosts[host].client, receipt, 0, on_extended, NULL),
                  REDLOCK_OK);
    while (detached == REDLOCK_PENDING) {
        pass_ms(1);
    }
    return detached;
}

static void assert_is_closed_until_ms(int64_t ms) {
    for (uint32_t node = 0; node < world.node_count; node++) {
        assert_true(node_end_of_ms(&world, node, node_look(&world, node, "k").last_ms) >=
                    ms * NS_PER_MS);
    }
}

TEST(an_early_release_leaves_the_name_resting_even_beyond_the_ttl) {
    begin(3, 2);
    release(START(A, .ttl_ms = 1000, .min_hold_ms = 30000, .owner = "alice"));
    pass_ms(300);
    assert_contains(redlock_describe(START(B, .owner = "bob")->lock),
                    "busy, resting after a hold by \"alice\"");
    assert_in_range(delay_of(START(B, .ttl_ms = 1000, WAITING)), 29650, 29750);
    assert_string_equal(world.hosts[B].client->locks.uncovered, "");
}

TEST(a_late_release_and_a_failed_try_leave_no_rest) {
    begin(3, 2);
    struct actor *a = START(A, .min_hold_ms = 1000);
    release(start_all(B, "j k", REDLOCK_OPTIONS(.min_hold_ms = 5000)));
    pass_ms(1000);
    release(a);
    pass_ms(2100);
    assert_null(node_leftover(&world, 0));
    release(start_all(B, "j k", REDLOCK_OPTIONS(.min_hold_ms = 5000)));
    assert_string_equal(start(A, "j", NULL)->events, "F");
}

TEST(an_adopted_lock_was_held_throughout_and_keeps_what_it_had) {
    begin(3, 3);
    struct actor *a =
        START(A, .ttl_ms = 1000, .fence = true, .owner = "alice", .min_hold_ms = 5000);
    const uint64_t fence = redlock_fence(a->lock);
    struct actor *waiter = START(C, .ttl_ms = 1000, WAITING);
    pass_ms(900);
    assert_status(detach(a), REDLOCK_OK);
    pass_ms(900);
    struct actor *b = adopt(B);
    assert_status(outcome_of(b), REDLOCK_OK);
    assert_int_equal(redlock_fence(b->lock), fence);
    assert_in_range(redlock_remaining_ms(b->lock), 980, 990);
    assert_contains(node_look(&world, 0, "k").value, ":alice");
    assert_status(outcome_of(adopt(A)), REDLOCK_EXPIRED);
    assert_string_equal(b->events, "A");
    release(b);
    delay_of(waiter);
    assert_in_range(now_ms(), 4990, 5040);
}

TEST(of_two_who_adopt_at_once_at_most_one_holds) {
    begin(3, 3);
    assert_status(detach(START(A)), REDLOCK_OK);
    world.hosts[B].delay_ns[0] = world.hosts[C].delay_ns[1] = world.hosts[C].delay_ns[2] =
        5 * NS_PER_MS;
    struct actor *b = adopt(B);
    struct actor *c = adopt(C);
    assert_status(outcome_of(b), REDLOCK_OK);
    assert_status(outcome_of(c), REDLOCK_EXPIRED);
}

TEST(a_node_that_did_not_confirm_the_detach_cannot_back_an_adoption) {
    begin(3, 3);
    struct actor *a = START(A, .fence = true);
    cut(A, 0, 99000);
    assert_status(detach(a), REDLOCK_OK);
    /* Another has held the lock on n0 and n1. Then a heal and the swap land late on n0. */
    const struct sight swapped = node_look(&world, 2, "k");
    NODE_RUN(&world, 1, "DEL", "k");
    NODE_RUN(&world, 0, "SET", "k", swapped.value, "PX", "10000");
    assert_status(outcome_of(adopt(B)), REDLOCK_EXPIRED);
    assert_status(extend_receipt(B), REDLOCK_EXPIRED);
}

TEST(an_adoption_without_a_quorum_can_be_repeated) {
    begin(3, 2);
    node_kill(&world, 0);
    assert_status(detach(START(A)), REDLOCK_OK);
    node_start(&world, 0);
    world.nodes[1].refuses_connections = true;
    world.hosts[C].delay_ns[1] = 50 * NS_PER_MS;
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS());
    assert_status(outcome_of(adopt(C)), REDLOCK_NO_QUORUM);
    assert_status(outcome_of(adopt(B)), REDLOCK_OK);
}

/* C releases as soon as it holds. Returns how long it then takes to close. */
static int64_t release_and_close(struct actor *actor) {
    assert_status(outcome_of(actor), REDLOCK_OK);
    const int64_t from_ms = now_ms();
    release(actor);
    redlock_client_close(world.hosts[C].client, NULL, NULL);
    while (world.hosts[C].client != NULL) {
        pass_ms(1);
    }
    return now_ms() - from_ms;
}

TEST(a_new_client_releases_an_adopted_lock_on_a_far_node_too) {
    for (int64_t delay_ms = 1; delay_ms <= 200; delay_ms += 9) {
        begin(3, 0);
        host_open(&world.hosts[A], REDLOCK_CLIENT_OPTIONS(.restart_guard_ms = 60000));
        /* Its keys outlast its TTL, and so may the handshake. */
        struct actor *a = START(A, .ttl_ms = 100);
        assert_status(redlock_extend(a->lock, 60000, NULL, NULL), REDLOCK_OK);
        pass_ms(3);
        assert_status(detach(a), REDLOCK_OK);
        world.hosts[C].delay_ns[2] = delay_ms * NS_PER_MS;
        host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS());
        assert_in_range(release_and_close(adopt(C)), 0, 6 * delay_ms + 2);
        assert_null(node_leftover(&world, 2));
        teardown(NULL);
    }
}

TEST(a_frozen_node_delays_a_close_by_one_timeout_if_a_receipt_names_it) {
    begin(3, 1);
    assert_status(detach(START(A, .ttl_ms = 60000)), REDLOCK_OK);
    world.nodes[2].frozen_until_ns = 99000 * NS_PER_MS;
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 300));
    assert_in_range(release_and_close(adopt(C)), 295, 302);
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 300));
    assert_in_range(release_and_close(launch(C, "k", NULL)), 0, 2);

    assert_status(detach(START(A, .ttl_ms = 60000)), REDLOCK_OK);
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 300));
    assert_in_range(release_and_close(adopt(C)), 0, 2);
}

TEST(a_detach_that_fails_shortens_nothing) {
    begin(3, 2);
    struct actor *a = START(A, .ttl_ms = 30000);
    cut(A, 0, 2500);
    cut(A, 1, 2500);
    assert_status(detach(a), REDLOCK_NO_QUORUM);
    until_ms(4000);
    assert_is_closed_until_ms(30000);
}

TEST(a_detach_and_an_extension_outwait_a_short_stall) {
    begin(3, 1);
    struct actor *a = START(A, .ttl_ms = 30000);
    world.nodes[0].frozen_until_ns = world.nodes[1].frozen_until_ns = 700 * NS_PER_MS;
    assert_status(detach(a), REDLOCK_OK);
    world.nodes[0].frozen_until_ns = world.nodes[1].frozen_until_ns = 1400 * NS_PER_MS;
    assert_status(extend_receipt(A), REDLOCK_OK);
}

TEST(after_a_failed_adoption_or_extension_the_lease_stands_and_the_receipt_works) {
    for (int adopts = 0; adopts <= 1; adopts++) {
        begin(3, 2);
        assert_status(detach(START(A, .ttl_ms = 30000, .owner = "alice")), REDLOCK_OK);
        world.nodes[0].frozen_until_ns = world.nodes[1].frozen_until_ns = 3 * NS_PER_S;
        assert_status(adopts ? outcome_of(adopt(A)) : extend_receipt(A), REDLOCK_NO_QUORUM);
        host_crash(&world.hosts[A]);
        until_ms(4000);
        assert_is_closed_until_ms(30000);
        assert_status(extend_receipt(B), REDLOCK_OK);
        assert_status(outcome_of(adopt(B)), REDLOCK_OK);
        assert_contains(node_look(&world, 0, "k").value, ":alice");
        teardown(NULL);
    }
}

TEST(a_receipt_is_not_stale_while_a_silent_node_may_have_its_token) {
    begin(3, 1);
    assert_status(detach(START(A)), REDLOCK_OK);
    NODE_RUN(&world, 0, "DEL", "k");
    world.nodes[1].frozen_until_ns = 3 * NS_PER_S;
    assert_status(outcome_of(adopt(A)), REDLOCK_NO_QUORUM);
    until_ms(3100);
    assert_status(outcome_of(adopt(A)), REDLOCK_OK);
}

TEST(a_receipt_stays_good_until_the_next_one_is_used) {
    char first[sizeof receipt];
    begin(3, 1);
    assert_status(detach(START(A)), REDLOCK_OK);
    memcpy(first, receipt, sizeof first);
    assert_status(extend_receipt(A), REDLOCK_OK);
    memcpy(receipt, first, sizeof first);
    assert_status(extend_receipt(A), REDLOCK_OK);
    assert_status(extend_receipt(A), REDLOCK_OK);
    memcpy(receipt, first, sizeof first);
    assert_status(extend_receipt(A), REDLOCK_EXPIRED);
    assert_status(outcome_of(adopt(A)), REDLOCK_EXPIRED);
    assert_is_closed_until_ms(10000);
    until_ms(11000);
    assert_status(extend_receipt(A), REDLOCK_EXPIRED);
    pass_ms(2);
    assert_null(node_leftover(&world, 0));
}

TEST(a_saved_lock_outlives_a_rolling_restart_beside_a_waiter) {
    begin(3, 2);
    struct actor *a = START(A, .ttl_ms = 6000, .fence = true);
    const uint64_t fence = redlock_fence(a->lock);
    const struct actor *waiter = START(B, .ttl_ms = 6000, WAITING);
    assert_status(detach(a), REDLOCK_OK);
    for (uint32_t node = 0; node < 3; node++) {
        restart(node);
        for (int step = 0; step < 4; step++) {
            pass_ms(2000);
            assert_status(extend_receipt(A), REDLOCK_OK);
            assert_true(node_look(&world, node, "k").mark >= fence);
        }
    }
    assert_status(outcome_of(adopt(A)), REDLOCK_OK);
    assert_string_equal(waiter->events, "");
}

TEST(a_lock_that_is_granted_as_a_guard_ends_can_be_detached_over_a_slower_network) {
    for (uint32_t node_count = 1; node_count <= 3; node_count += 2) {
        begin(node_count, 1);
        for (uint32_t node = 0; node < node_count; node++) {
            node_flush(&world, node, false);
        }
        struct actor *a = launch(A, "k", REDLOCK_OPTIONS(WAITING));
        assert_in_range(delay_of(a), 10000, 10100);
        for (uint32_t node = 0; node < node_count; node++) {
            world.hosts[A].reply_delay_ns[node] = 40 * NS_PER_MS;
        }
        assert_status(detach(a), REDLOCK_OK);
        assert_status(outcome_of(adopt(A)), REDLOCK_OK);
        teardown(NULL);
    }
}

TEST(a_holder_that_has_outlived_a_restart_can_hand_its_lock_on) {
    begin(3, 2);
    struct actor *a = START(A, .renew = true);
    restart_all();
    pass_ms(5000);
    assert_status(detach(a), REDLOCK_OK);
    assert_status(outcome_of(adopt(B)), REDLOCK_RESTARTED);
    pass_ms(5500);
    assert_status(outcome_of(adopt(B)), REDLOCK_OK);
}

TEST(a_detach_does_not_count_a_young_node_that_was_not_part_of_the_lease) {
    begin(3, 1);
    node_flush(&world, 2, false);
    struct actor *a = START(A);
    cut(A, 1, 99000);
    assert_status(detach(a), REDLOCK_RESTARTED);
}

TEST(a_detach_does_not_count_a_key_that_is_put_back_after_another_has_held_the_lock) {
    begin(1, 0);
    world.hosts[B].fast_ppm = 95000;
    join(A, NULL);
    join(B, NULL);
    struct actor *a = START(A);
    pass_ms(100);
    node_flush(&world, 0, false);
    const int64_t born_ms = now_ms();
    pause_until_ms(A, born_ms + 2200);
    world.hosts[A].delay_ns[0] = 200 * NS_PER_MS;
    struct actor *b = launch(B, "k", REDLOCK_OPTIONS(.ttl_ms = 3000, WAITING));
    assert_in_range(delay_of(b), 2700, 2780);
    release(b);
    assert_status(detach(a), REDLOCK_RESTARTED);
}

TEST(an_adoption_swaps_the_token_on_a_slower_node_that_has_lost_its_scripts) {
    begin(3, 2);
    world.hosts[B].delay_ns[2] = 2 * NS_PER_MS;
    for (int has_lost_them = 0; has_lost_them <= 1; has_lost_them++) {
        assert_status(detach(START(A)), REDLOCK_OK);
        if (has_lost_them) {
            NODE_RUN(&world, 2, "SCRIPT", "FLUSH");
        }
        struct actor *b = adopt(B);
        assert_status(outcome_of(b), REDLOCK_OK);
        pass_ms(1000);
        release(b);
        pass_ms(100);
        assert_null(node_leftover(&world, 2));
    }
}

TEST(a_node_that_was_healed_counts_only_with_the_token_that_it_confirmed) {
    begin(3, 1);
    assert_status(detach(START(A)), REDLOCK_OK);
    NODE_RUN(&world, 0, "DEL", "k");
    assert_status(extend_receipt(A), REDLOCK_OK);
    /* Another has held the lock on n0 and n1. Then the token of the others lands late on n0. */
    const struct sight kept = node_look(&world, 2, "k");
    NODE_RUN(&world, 1, "DEL", "k");
    NODE_RUN(&world, 0, "SET", "k", kept.value, "PX", "10000");
    assert_status(outcome_of(adopt(A)), REDLOCK_EXPIRED);
    assert_status(extend_receipt(A), REDLOCK_EXPIRED);
}

TEST(a_detach_that_is_confirmed_after_the_validity_gives_no_receipt) {
    begin(3, 1);
    struct actor *a = START(A, .ttl_ms = 1000);
    until_ms(900);
    detached = REDLOCK_PENDING;
    world.hosts[A].reply_delay_ns[0] = world.hosts[A].reply_delay_ns[1] = 5 * NS_PER_MS;
    assert_status(redlock_detach(a->lock, on_receipt, NULL), REDLOCK_OK);
    a->lock = NULL;
    pass_ms(1);
    world.hosts[A].paused_until_ns = 995 * NS_PER_MS;
    until_ms(1000);
    assert_status(detached, REDLOCK_EXPIRED);
}

TEST(a_receipt_with_any_byte_changed_or_missing_is_refused) {
    begin(3, 2);
    assert_status(detach(START(A, .fence = true, .owner = "alice")), REDLOCK_OK);
    redlock_client *client = world.hosts[B].client;
    for (size_t at = 0; receipt[at] != '\0'; at++) {
        const char sound = receipt[at];
        for (const char *wrong = (const char[]){sound == '1' ? '2' : '1', '\0'}, *end = wrong + 2;
             wrong < end; wrong++) {
            receipt[at] = *wrong;
            assert_status(redlock_adopt(client, receipt, NULL, actor_on_event, NULL, NULL),
                          REDLOCK_BAD_ARGUMENT);
        }
        receipt[at] = sound;
    }
    client = host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.prefix = "p"));
    assert_status(redlock_adopt(client, receipt, NULL, actor_on_event, NULL, NULL),
                  REDLOCK_BAD_ARGUMENT);
    assert_contains(redlock_client_error(client), "another prefix");
    host_open(&world.hosts[3], REDLOCK_CLIENT_OPTIONS(.nodes = "n2,n0,n1"));
    memcpy(receipt + strlen(receipt), "\r\n", 3);
    assert_status(outcome_of(adopt(3)), REDLOCK_OK);
}

TEST(only_an_exclusive_lock_of_one_name_is_detached) {
    begin(1, 1);
    assert_status(redlock_detach(START(A, .shared = true)->lock, on_receipt, NULL),
                  REDLOCK_BAD_ARGUMENT);
    assert_status(redlock_detach(START(A, .slots = 2)->lock, on_receipt, NULL),
                  REDLOCK_BAD_ARGUMENT);
    assert_status(redlock_detach(START(A, WAITING)->lock, on_receipt, NULL), REDLOCK_EXPIRED);
}

TEST(a_used_receipt_whose_token_a_snapshot_brings_back_cannot_be_adopted_again) {
    begin(3, 3);
    detach(START(A, .ttl_ms = 60000));
    for (uint32_t node = 0; node < 3; node++) {
        node_save(node);
    }
    assert_status(outcome_of(adopt(B)), REDLOCK_OK);
    pause_until_ms(B, 99000);
    for (uint32_t node = 0; node < 3; node++) {
        node_kill(&world, node);
        node_start_from_snapshot(&world, node);
    }
    for (int second = 0; second < 60; second += 5) {
        pass_ms(5000);
        assert_int_not_equal(outcome_of(adopt(C)), REDLOCK_OK);
    }
}

TEST(retries_do_not_keep_a_used_receipt_alive_until_a_guard_is_over) {
    begin(3, 3);
    detach(START(A));
    node_save(1);
    world.nodes[2].refuses_connections = true;
    host_reset(&world.hosts[B], 2, 0);
    pass_ms(5);
    struct actor *b = adopt(B);
    assert_status(outcome_of(b), REDLOCK_OK);
    release(b);
    pass_ms(10);
    world.nodes[2].refuses_connections = false;
    node_kill(&world, 1);
    node_start_from_snapshot(&world, 1);
    for (int second = 0; second < 20; second += 2) {
        pass_ms(2000);
        assert_int_not_equal(outcome_of(adopt(C)), REDLOCK_OK);
    }
    assert_status(outcome_of(adopt(C)), REDLOCK_EXPIRED);
}

TEST(an_extension_does_not_put_back_a_lock_that_was_adopted_and_released_meanwhile) {
    begin(3, 3);
    release(start(B, "other", NULL));
    detach(START(A));
    cut(B, 1, 5000);
    world.hosts[C].delay_ns[2] = 100 * NS_PER_MS;
    detached = REDLOCK_PENDING;
    assert_status(redlock_extend_receipt(world.hosts[C].client, receipt, 0, on_extended, NULL),
                  REDLOCK_OK);
    pass_ms(5);
    struct actor *b = adopt(B);
    assert_status(outcome_of(b), REDLOCK_OK);
    release(b);
    pass_ms(1000);
    assert_status(detached, REDLOCK_EXPIRED);
    assert_string_equal(node_look(&world, 2, "k").value, "");
}

TEST(an_adoption_that_reaches_a_node_after_its_heal_harms_nobody) {
    begin(3, 3);
    assert_status(detach(START(A, .ttl_ms = 3000)), REDLOCK_OK);
    NODE_RUN(&world, 2, "DEL", "k");
    world.hosts[B].delay_ns[2] = NS_PER_MS;
    struct actor *adopter = adopt(B);
    world_run_until(&world, world.now_ns + 500 * NS_PER_US);
    host_reset(&world.hosts[B], 2, NS_PER_S);
    assert_status(outcome_of(adopter), REDLOCK_OK);
    pass_ms(200);
    assert_status(redlock_extend(adopter->lock, 3000, NULL, NULL), REDLOCK_OK);
    pass_ms(100);
    const struct sight healed = node_look(&world, 2, "k");
    assert_string_equal(healed.value, node_look(&world, 0, "k").value);
    pass_ms(1000);
    assert_string_equal(node_look(&world, 2, "k").value, healed.value);
    assert_true(node_look(&world, 2, "k").last_ms >= healed.last_ms);
    release(adopter);
    pass_ms(5);
    assert_null(node_leftover(&world, 2));
}

TEST(a_claim_that_lands_after_its_lock_was_handed_on_only_expires) {
    begin(3, 3);
    struct actor *a = START(A);
    struct actor *b = START(B, .ttl_ms = 3000, WAITING);
    pass_ms(20);
    world.hosts[B].delay_ns[2] = 5 * NS_PER_MS;
    release(a);
    assert_in_range(delay_of(b), 0, 2);
    host_reset(&world.hosts[B], 2, NS_PER_S);
    assert_status(detach(b), REDLOCK_OK);
    struct actor *adopter = adopt(C);
    assert_status(outcome_of(adopter), REDLOCK_OK);
    const struct actor *next = START(A, WAITING);
    pass_ms_with_one_holder(1500);
    assert_int_equal(strlen(node_look(&world, 2, "k").value), TOKEN_LENGTH);
    assert_string_equal(next->events, "");
    release(adopter);
    assert_in_range(delay_of(next), 0, POLL_MS + 2);
    release(&actors[actor_count - 1]);
    pass_ms(3000);
    assert_string_equal(node_look(&world, 2, "k").value, "");
}

TEST(a_detach_that_the_nodes_refuse_shortens_nothing) {
    begin(3, 1);
    struct actor *a = START(A, .ttl_ms = 30000);
    node_deny(0, "PEXPIRE");
    node_deny(1, "PEXPIRE");
    assert_int_not_equal(detach(a), REDLOCK_OK);
    pass_ms(100);
    assert_is_closed_until_ms(30000);
}

TEST(an_extension_brings_in_a_node_whose_answer_to_the_detach_was_late) {
    begin(3, 2);
    struct actor *a = START(A, .ttl_ms = 30000);
    world.hosts[A].reply_delay_ns[2] = 5 * NS_PER_S;
    assert_status(detach(a), REDLOCK_OK);
    host_crash(&world.hosts[A]);
    assert_status(extend_receipt(B), REDLOCK_OK);
    node_kill(&world, 0);
    assert_status(outcome_of(adopt(B)), REDLOCK_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(an_early_release_leaves_the_name_resting_even_beyond_the_ttl),
        TIMELINE(a_late_release_and_a_failed_try_leave_no_rest),
        TIMELINE(an_adopted_lock_was_held_throughout_and_keeps_what_it_had),
        TIMELINE(of_two_who_adopt_at_once_at_most_one_holds),
        TIMELINE(a_node_that_did_not_confirm_the_detach_cannot_back_an_adoption),
        TIMELINE(an_adoption_without_a_quorum_can_be_repeated),
        TIMELINE(a_new_client_releases_an_adopted_lock_on_a_far_node_too),
        TIMELINE(a_frozen_node_delays_a_close_by_one_timeout_if_a_receipt_names_it),
        TIMELINE(a_detach_that_fails_shortens_nothing),
        TIMELINE(a_detach_and_an_extension_outwait_a_short_stall),
        TIMELINE(after_a_failed_adoption_or_extension_the_lease_stands_and_the_receipt_works),
        TIMELINE(a_receipt_is_not_stale_while_a_silent_node_may_have_its_token),
        TIMELINE(a_receipt_stays_good_until_the_next_one_is_used),
        TIMELINE(a_saved_lock_outlives_a_rolling_restart_beside_a_waiter),
        TIMELINE(a_lock_that_is_granted_as_a_guard_ends_can_be_detached_over_a_slower_network),
        TIMELINE(a_holder_that_has_outlived_a_restart_can_hand_its_lock_on),
        TIMELINE(a_detach_does_not_count_a_young_node_that_was_not_part_of_the_lease),
        TIMELINE(a_detach_does_not_count_a_key_that_is_put_back_after_another_has_held_the_lock),
        TIMELINE(an_adoption_swaps_the_token_on_a_slower_node_that_has_lost_its_scripts),
        TIMELINE(a_node_that_was_healed_counts_only_with_the_token_that_it_confirmed),
        TIMELINE(a_detach_that_is_confirmed_after_the_validity_gives_no_receipt),
        TIMELINE(a_receipt_with_any_byte_changed_or_missing_is_refused),
        TIMELINE(only_an_exclusive_lock_of_one_name_is_detached),
        TIMELINE(a_used_receipt_whose_token_a_snapshot_brings_back_cannot_be_adopted_again),
        TIMELINE(retries_do_not_keep_a_used_receipt_alive_until_a_guard_is_over),
        TIMELINE(an_extension_does_not_put_back_a_lock_that_was_adopted_and_released_meanwhile),
        TIMELINE(an_adoption_that_reaches_a_node_after_its_heal_harms_nobody),
        TIMELINE(a_claim_that_lands_after_its_lock_was_handed_on_only_expires),
        TIMELINE(a_detach_that_the_nodes_refuse_shortens_nothing),
        TIMELINE(an_extension_brings_in_a_node_whose_answer_to_the_detach_was_late),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
