/* Groups, semaphores and shared locks: their round trips, their order, and that nobody starves. */
#include "timeline.h"

#define READER .shared = true

/* Every round trip takes 20 ms. */
static void move_away(uint32_t host) {
    for (uint32_t node = 0; node < world.node_count; node++) {
        world.hosts[host].delay_ns[node] = 10 * NS_PER_MS;
    }
}

static uint32_t count_holders(void) {
    uint32_t holders = 0;
    for (size_t i = 0; i < actor_count; i++) {
        holders += actors[i].lock != NULL && redlock_remaining_ms(actors[i].lock) > 0;
    }
    return holders;
}

TEST(uncontended_kinds_take_one_round_trip_and_a_fenced_group_two) {
    begin(5, 1);
    move_away(A);
    assert_int_equal(delay_of(start_all(A, "a b c d", REDLOCK_OPTIONS(WAITING))) / 10, 1);
    assert_int_equal(delay_of(start_all(A, "e f g h", REDLOCK_OPTIONS(.fence = true))) / 10, 3);
    assert_int_equal(delay_of(start(A, "s", REDLOCK_OPTIONS(.slots = 1024, WAITING))) / 10, 1);
    for (int i = 0; i < 20; i++) {
        launch(A, "k", REDLOCK_OPTIONS(READER, WAITING));
    }
    pass_ms(22);
    assert_int_equal(count_holders(), 23);
}

TEST(a_group_is_all_or_nothing) {
    begin(3, 2);
    START(A, .owner = "alice");
    struct actor *group = start_all(B, "z k a a", REDLOCK_OPTIONS(.owner = "bob"));
    pass_ms(120);
    assert_string_equal(group->events, "F");
    assert_contains(
        redlock_describe(group->lock),
        "group of \"a\" and 2 more was not acquired, at \"k\": busy, held by \"alice\"");
    assert_string_equal(start_all(A, "a z", NULL)->events, "A");
}

TEST(groups_that_wait_for_each_others_names_both_get_through) {
    begin(3, 3);
    for (uint32_t node = 0; node < 3; node++) {
        world.hosts[A].delay_ns[node] = node * NS_PER_MS;
    }
    struct actor *x = start(C, "a", NULL);
    struct actor *y = start(C, "b", NULL);
    struct actor *first = start_all(A, "a b c", REDLOCK_OPTIONS(WAITING));
    struct actor *second = start_all(B, "c b", REDLOCK_OPTIONS(WAITING));
    pass_ms(30);
    release(x);
    pass_ms(30);
    release(y);
    assert_in_range(delay_of(second), 0, 10);
    release(second);
    assert_in_range(delay_of(first), 0, 20);
}

TEST(of_two_groups_that_try_once_and_split_their_names_one_gets_them) {
    begin(1, 2);
    NODE_RUN(&world, 0, "SET", "b", "a rival's, on its way back", "PX", "15");
    assert_in_range(delay_of(start_all(A, "a b", NULL)), 10, 40);
}

TEST(a_split_is_settled_where_no_offer_is_heard) {
    begin(1, 2);
    world.nodes[0].drops_messages = true;
    for (int turn = 0; turn < 10; turn++) {
        struct actor *rival = start(B, "b", NULL);
        struct actor *group = start_all(A, "a b", NULL);
        pass_ms(50);
        release(rival);
        pass_ms(100);
        assert_string_equal(group->events, "A");
        release(group);
    }
}

TEST(a_group_is_not_starved_and_starts_with_a_full_ttl) {
    begin(3, 3);
    struct actor *singles[] = {start(A, "a", REDLOCK_OPTIONS(.renew = true)),
                               start(B, "b", REDLOCK_OPTIONS(.renew = true))};
    struct actor *group = start_all(C, "a b", REDLOCK_OPTIONS(WAITING, .fence = true));
    for (uint32_t turn = 0; turn < 2; turn++) {
        pass_ms(13000);
        release(singles[turn]);
        launch(turn, turn == 0 ? "a" : "b", REDLOCK_OPTIONS(WAITING));
    }
    assert_in_range(delay_of(group), 0, 5);
    assert_in_range(redlock_remaining_ms(group->lock), 9000, 9900);
    pass_ms(10000);
    assert_string_equal(group->events, "ARL");
}

TEST(a_groups_fence_is_valid_for_every_name_also_after_a_heal) {
    begin(3, 2);
    NODE_RUN(&world, 0, "HSET", "redlock:fences", "234", "9000000000000000000");
    NODE_RUN(&world, 1, "HSET", "redlock:fences", "234", "9000000000000000000");
    struct actor *group = start_all(A, "j k", REDLOCK_OPTIONS(.fence = true, .renew = true));
    assert_int_equal(redlock_fence(group->lock), 9000000000000000001);
    NODE_RUN(&world, 2, "DEL", "j", "redlock:fences");
    pass_ms(4000);
    assert_int_equal(node_look(&world, 2, "j").mark, 9000000000000000001);
    release(group);
    assert_int_equal(redlock_fence(start(B, "j", REDLOCK_OPTIONS(.fence = true))->lock),
                     9000000000000000002);
}

TEST(a_healed_node_does_not_back_a_groups_fence) {
    begin(3, 2);
    struct actor *b = START(B, .renew = true);
    NODE_RUN(&world, 2, "SET", "j", "stale", "PX", "1000");
    struct actor *group = start_all(A, "j k", REDLOCK_OPTIONS(.fence = true, WAITING));
    pass_ms(4000);
    const struct sight healed = node_look(&world, 2, "j");
    assert_string_equal(healed.value, node_look(&world, 0, "j").value);
    node_kill(&world, 1);
    release(b);
    delay_of(group);
    assert_string_not_equal(node_look(&world, 2, "j").value, healed.value);
}

TEST(one_name_lost_is_all_lost_and_the_rest_are_not_renewed) {
    begin(3, 2);
    struct actor *group = start_all(A, "j k", REDLOCK_OPTIONS(.ttl_ms = 900, .renew = true));
    NODE_RUN(&world, 0, "DEL", "k");
    NODE_RUN(&world, 1, "DEL", "k");
    pass_ms(400);
    assert_string_equal(group->events, "AL");
    assert_in_range(delay_of(start(B, "j", REDLOCK_OPTIONS(.ttl_ms = 900, WAITING))), 450, 850);
}

TEST(ten_callers_who_try_once_fill_three_slots) {
    for (uint64_t seed = 0; seed < 30; seed++) {
        begin(3, 10);
        world.random = seed;
        for (uint32_t host = 0; host < 10; host++) {
            move_away(host);
            world.hosts[host].delay_ns[(host + seed) % 3] = 0;
            for (uint64_t skipped = 0; skipped < seed; skipped++) {
                release(launch(host, "other", REDLOCK_OPTIONS(.slots = 3)));
            }
            launch(host, "k", REDLOCK_OPTIONS(.slots = 3));
        }
        pass_ms(2000);
        assert_int_equal(count_holders(), 3);
        teardown(NULL);
    }
}

TEST(the_last_of_many_slots_is_found) {
    begin(3, 2);
    for (int i = 0; i < 200; i++) {
        launch(A, "k", REDLOCK_OPTIONS(.slots = 200));
    }
    pass_ms(500);
    assert_int_equal(count_holders(), 200);
    const uint32_t slot = redlock_slot(actors[77].lock);
    release(&actors[77]);
    pass_ms(1);
    assert_int_equal(redlock_slot(START(B, .slots = 200)->lock), slot);
    assert_status(redlock_lock_status(START(B, .slots = 200)->lock), REDLOCK_BUSY);
}

/* Returns how many commands the nodes run for it in a second of waiting. */
static uint64_t queue_behind(uint32_t slots) {
    begin(3, 3);
    for (uint32_t i = 0; i < slots; i++) {
        START(A, .slots = slots, .ttl_ms = 60000);
    }
    struct actor *first = START(B, .slots = slots, WAITING);
    pass_ms(20);
    struct actor *second = START(C, .slots = slots, WAITING);
    pass_ms(20);
    const uint64_t before = world.commands;
    pass_ms(1000);
    const uint64_t commands = world.commands - before;
    release(&actors[0]);
    struct actor *third = launch(A, "k", REDLOCK_OPTIONS(.slots = slots, WAITING));
    assert_in_range(delay_of(first), 0, 3);
    pass_ms(20);
    release(first);
    assert_in_range(delay_of(second), 0, 3);
    assert_string_equal(third->events, "");
    teardown(NULL);
    return commands;
}

TEST(a_semaphores_waiters_are_woken_in_order_whatever_its_size) {
    assert_in_range(queue_behind(1), 20, 80);
    assert_in_range(queue_behind(100), 20, 80);
}

TEST(a_semaphore_outlives_a_dead_holder_and_a_frozen_waiter) {
    begin(3, 3);
    START(A, .slots = 1, .ttl_ms = 1000, .renew = true);
    START(B, .slots = 1, WAITING);
    struct actor *last = START(C, .slots = 1, WAITING);
    pass_ms(20);
    host_crash(&world.hosts[A]);
    world.hosts[B].paused_until_ns = 99 * NS_PER_S;
    assert_in_range(delay_of(last), 970, 1000 + 2 * POLL_MS + OFFER_MS);
}

TEST(a_slot_that_only_looks_free_is_not_tried_without_a_pause) {
    begin(1, 1);
    NODE_RUN(&world, 0, "HSET", "k#0", "not", "a lock");
    START(A, .slots = 1, WAITING);
    pass_ms(1000);
    assert_in_range(world.commands, 5, 50);
}

TEST(a_thousand_waiting_readers_claim_about_once_each) {
    begin(1, 2);
    struct actor *writer = START(A);
    for (int i = 0; i < 1000; i++) {
        launch(B, "k", REDLOCK_OPTIONS(READER, WAITING));
    }
    pass_ms(20);
    const uint64_t serial = world.hosts[B].client->locks.serial;
    release(writer);
    pass_ms(100);
    assert_int_equal(count_holders(), 1000);
    assert_in_range(world.hosts[B].client->locks.serial - serial, 1000, 1100);
}

TEST(a_short_wait_behind_a_dead_waiter_is_no_worse_than_none) {
    static const char queue[] = "k#2" POOL_SUFFIX QUEUE_SUFFIX;
    begin(3, 1);
    for (uint32_t node = 0; node < 3; node++) {
        NODE_RUN(&world, node, "ZADD", queue, "1", "dead-", "1", "~");
        NODE_RUN(&world, node, "PEXPIRE", queue, "2000");
        NODE_RUN(&world, node, "SET", "k#0", "about to expire", "PX", "30");
        NODE_RUN(&world, node, "SET", "k#1", "held", "PX", "9000");
    }
    assert_in_range(delay_of(START(A, .slots = 2, .wait_ms = 50)), 45, 55);
}

TEST(a_waiting_writer_stops_new_readers_but_not_renewals) {
    begin(3, 3);
    struct actor *reader = START(A, READER, .ttl_ms = 900, .renew = true);
    struct actor *writer = START(B, WAITING);
    assert_string_equal(START(C, READER)->events, "F");
    struct actor *late = START(C, READER, WAITING);
    pass_ms(20000);
    assert_string_equal(reader->events, "A");
    release(reader);
    assert_in_range(delay_of(writer), 0, 2);
    release(writer);
    assert_in_range(delay_of(late), 0, 2);
}

TEST(readers_that_are_next_enter_together_and_a_later_writer_waits) {
    begin(3, 5);
    struct actor *writer = START(A, .renew = true);
    for (uint32_t i = 0; i < 30; i++) {
        START(1 + i % 3, READER, WAITING);
    }
    struct actor *next = START(4, WAITING);
    pass_ms(20);
    for (uint32_t host = 0; host < 5; host++) {
        move_away(host);
    }
    release(writer);
    pass_ms(110);
    assert_int_equal(count_holders(), 30);
    assert_string_equal(next->events, "");
}

TEST(a_dead_reader_holds_a_writer_up_only_for_its_own_ttl) {
    begin(3, 3);
    START(A, READER, .ttl_ms = 1000);
    host_crash(&world.hosts[A]);
    struct actor *long_one = START(B, READER, .ttl_ms = 9000);
    struct actor *writer = START(C, WAITING);
    until_ms(500);
    release(long_one);
    assert_in_range(delay_of(writer), 490, 530);

    release(writer);
    START(C, READER, .ttl_ms = 1000);
    struct actor *renewer = START(B, READER, .ttl_ms = 900, .renew = true);
    pass_ms(5000);
    writer = START(B, WAITING);
    release(renewer);
    assert_in_range(delay_of(writer), 0, 2);
}

TEST(a_reader_that_is_denied_a_command_does_not_end_the_others) {
    begin(1, 2);
    START(A, READER, .ttl_ms = 1000);
    node_deny(0, "PEXPIRE");
    assert_status(redlock_lock_status(START(B, READER, .ttl_ms = 9000)->lock), REDLOCK_BAD_CONFIG);
    node_allow(0, "PEXPIRE");
    assert_status(redlock_lock_status(START(B, .ttl_ms = 1000)->lock), REDLOCK_BUSY);
}

TEST(a_dead_writer_stops_blocking_readers) {
    begin(3, 3);
    START(A, READER, .ttl_ms = 900, .renew = true);
    START(B, WAITING);
    struct actor *reader = START(C, READER, WAITING);
    host_crash(&world.hosts[B]);
    assert_in_range(delay_of(reader), 0, POLL_MS + 2);
}

TEST(a_stale_reader_leaves_a_writers_key_alone) {
    begin(3, 1);
    struct actor *leaver = START(A, READER);
    struct actor *renewer = START(A, READER, .renew = true);
    for (uint32_t node = 0; node < 3; node++) {
        NODE_RUN(&world, node, "SET", "k", "a writer's", "PX", "5000");
    }
    const struct sight before = node_look(&world, 0, "k");
    release(leaver);
    pass_ms(4000);
    assert_string_equal(renewer->events, "AL");
    release(renewer);
    pass_ms(3);
    assert_string_equal(node_look(&world, 0, "k").value, "a writer's");
    assert_int_equal(node_look(&world, 0, "k").last_ms, before.last_ms);
}

TEST(a_reader_from_before_a_writer_does_not_come_back_with_the_next_reader) {
    begin(3, 2);
    struct actor *stale = START(A, READER, .renew = true);
    for (uint32_t node = 0; node < 3; node++) {
        NODE_RUN(&world, node, "DEL", "k");
    }
    release(START(B));
    assert_string_equal(START(B, READER)->events, "A");
    pass_ms(4000);
    assert_string_equal(stale->events, "AL");
}

TEST(every_kind_outlives_a_restart_of_each_node_in_turn) {
    begin(3, 1);
    START(A, READER, .ttl_ms = 900, .renew = true, .owner = "alice");
    START(A, .slots = 2, .ttl_ms = 900, .renew = true);
    start_all(A, "a b", REDLOCK_OPTIONS(.ttl_ms = 900, .renew = true));
    for (uint32_t node = 0; node < 3; node++) {
        restart(node);
        pass_ms(2500);
    }
    assert_int_equal(count_holders(), 3);
}

TEST(combinations_that_make_no_sense_are_refused_with_the_reason) {
    static const char *const names[REDLOCK_GROUP_MAX + 1] = {"a", "b"};
    static char long_name[REDLOCK_NAME_MAX + 1];
    memset(long_name, 'x', REDLOCK_NAME_MAX);
    const struct {
        const redlock_options *options;
        size_t count;
        const char *reason;
    } cases[] = {
        {REDLOCK_OPTIONS(READER, .fence = true), 1, "no fence"},
        {REDLOCK_OPTIONS(READER, .slots = 2), 1, "cannot be shared"},
        {REDLOCK_OPTIONS(READER, .min_hold_ms = 1), 1, "no minimum hold"},
        {REDLOCK_OPTIONS(.min_hold_ms = REDLOCK_FOREVER), 1, "30 days"},
        {REDLOCK_OPTIONS(.slots = REDLOCK_SLOTS_MAX + 1), 1, "at most 1024"},
        {REDLOCK_OPTIONS(.slots = 2, .permits = 3), 1, "at least as many slots"},
        {REDLOCK_OPTIONS(.owner = long_name), 1, "longer than 256"},
        {REDLOCK_OPTIONS(.reentrant = true), 1, "redlock_blocking_acquire"},
        {REDLOCK_OPTIONS(.slots = 2), 2, "part of a group"},
        {REDLOCK_OPTIONS(.name_length = 1), 2, "name_length"},
        {NULL, 0, "1 to 256 names"},
        {NULL, REDLOCK_GROUP_MAX + 1, "1 to 256 names"},
        {NULL, 3, "NULL"},
    };
    begin(1, 1);
    redlock_client *client = world.hosts[A].client;
    const redlock_event_cb callback = actor_on_event;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(redlock_acquire_all(client, names, cases[i].count, cases[i].options, callback,
                                          NULL, NULL),
                      REDLOCK_BAD_ARGUMENT);
        assert_contains(redlock_client_error(client), cases[i].reason);
    }
    assert_status(
        redlock_acquire(client, long_name, REDLOCK_OPTIONS(.slots = 1), callback, NULL, NULL),
        REDLOCK_BAD_ARGUMENT);
}

TEST(slots_that_are_released_together_go_to_the_first_waiters_of_any_client) {
    begin(5, 6);
    for (uint32_t host = 0; host < 4; host++) {
        START(host, .slots = 4);
    }
    const struct actor *waiters[6];
    for (uint32_t i = 0; i < COUNT_OF(waiters); i++) {
        waiters[i] = START(i < 3 ? 4 : 5, .slots = 4, WAITING);
    }
    pass_ms(20);
    /* Each node gets the releases in another order. */
    for (uint32_t host = 0; host < 4; host++) {
        for (uint32_t node = 0; node < 5; node++) {
            world.hosts[host].delay_ns[node] = (host + node) % 4 * 100 * NS_PER_US;
        }
        release(&actors[host]);
    }
    pass_ms(10);
    for (uint32_t i = 0; i < COUNT_OF(waiters); i++) {
        assert_string_equal(waiters[i]->events, i < 4 ? "A" : "");
    }
}

TEST(a_slot_changes_hands_at_once_whichever_node_is_far_away_or_frozen) {
    for (uint32_t odd = 0; odd < 6; odd++) {
        begin(3, 2);
        struct actor *a = START(A, .slots = 1);
        const struct actor *b = START(B, .slots = 1, WAITING);
        pass_ms(20);
        world.hosts[A].delay_ns[odd % 3] = world.hosts[B].delay_ns[odd % 3] = 50 * NS_PER_MS;
        world.nodes[odd % 3].frozen_until_ns = odd < 3 ? 0 : 99 * NS_PER_S;
        release(a);
        assert_in_range(delay_of(b), 0, 2);
        teardown(NULL);
    }
}

TEST(a_frozen_client_wastes_few_offers_however_many_waiters_it_has) {
    begin(3, 3);
    for (int i = 0; i < 40; i++) {
        START(A, .slots = 40, .ttl_ms = 60000);
    }
    for (int i = 0; i < 40; i++) {
        START(B, .slots = 40, WAITING);
    }
    const struct actor *last = START(C, .slots = 40, WAITING);
    pass_ms(20);
    pause_until_ms(B, 99000);
    release(&actors[0]);
    assert_in_range(delay_of(last), 0, 2 * OFFER_MS + FAR_POLL_MS + POLL_MS);
}

TEST(a_large_request_is_not_starved_by_small_ones_and_two_do_not_deadlock) {
    begin(3, 4);
    struct actor *small[4];
    for (uint32_t i = 0; i < 4; i++) {
        small[i] = START(A, .slots = 4, .renew = true, WAITING);
    }
    struct actor *large[] = {START(B, .slots = 4, .permits = 3, .renew = true, WAITING),
                             START(C, .slots = 4, .permits = 4, .renew = true, WAITING)};
    for (uint32_t served = 0, turn = 0; served < 2; turn++) {
        assert_in_range(turn, 0, 20);
        pass_ms(300);
        if (large[served]->events[0] == 'A') {
            assert_int_equal(count_holders(), 2 - served);
            release(large[served++]);
        } else if (small[turn % 4]->events[0] == 'A') {
            release(small[turn % 4]);
            small[turn % 4] = START(3, .slots = 4, .renew = true, WAITING);
        }
    }
}

TEST(permits_are_all_or_none_and_have_one_fence) {
    begin(3, 3);
    struct actor *most = START(A, .slots = 100, .permits = 98, .fence = true);
    assert_status(outcome_of(most), REDLOCK_OK);
    for (uint32_t i = 1; i < 98; i++) {
        assert_in_range(redlock_permit_slot(most->lock, i),
                        redlock_permit_slot(most->lock, i - 1) + 1, 99);
    }
    assert_int_equal(redlock_permit_slot(most->lock, 98), REDLOCK_NO_SLOT);
    struct actor *refused = START(B, .slots = 100, .permits = 3);
    assert_status(outcome_of(refused), REDLOCK_BUSY);
    assert_contains(redlock_describe(refused->lock), "of 100 slots, 3 at once, was not acquired");
    assert_status(outcome_of(START(C, .slots = 100, .permits = 2)), REDLOCK_OK);
    const uint64_t fence = redlock_fence(most->lock);
    release(most);
    pass_ms(3);
    assert_true(redlock_fence(START(B, .slots = 100, .fence = true)->lock) > fence);
}

TEST(a_downgrade_lets_readers_in_and_no_writer) {
    begin(3, 4);
    struct actor *first = START(A, .renew = true, .owner = "alice", .fence = true);
    struct actor *reader = START(B, READER, .renew = true, WAITING);
    const struct actor *writer = START(C, WAITING);
    pass_ms(20);
    assert_status(redlock_downgrade(first->lock, NULL, NULL), REDLOCK_OK);
    assert_in_range(delay_of(reader), 0, 2);
    release(reader);
    pass_ms(30000);
    assert_string_equal(first->events, "A");
    assert_string_equal(writer->events, "");
    release(first);
    assert_in_range(delay_of(writer), 0, 2);
}

TEST(a_downgrade_that_reaches_some_nodes_late_or_never_loses_nothing) {
    for (uint32_t missed = 1; missed <= 3; missed++) {
        begin(3, 2);
        struct actor *group = start_all(A, "j k", REDLOCK_OPTIONS(.renew = true));
        pass_ms(5);
        for (uint32_t node = 0; node < missed; node++) {
            node_deny(node, "ZADD");
        }
        assert_status(redlock_downgrade(group->lock, NULL, NULL), REDLOCK_OK);
        pass_ms(100);
        assert_status(outcome_of(START(B)), REDLOCK_BUSY);
        node_allow(0, "ZADD");
        node_allow(1, "ZADD");
        pass_ms(20000);
        assert_string_equal(group->events, "A");
        node_allow(2, "ZADD");
        release(group);
        pass_ms(3);
        for (uint32_t node = 0; node < 2; node++) {
            assert_null(node_leftover(&world, node));
        }
        teardown(NULL);
    }
}

TEST(a_frozen_writer_holds_readers_up_only_for_its_trial) {
    begin(3, 3);
    START(A, READER, .ttl_ms = 900, .renew = true);
    START(B, WAITING);
    pause_until_ms(B, 99000);
    assert_in_range(delay_of(launch(C, "k", REDLOCK_OPTIONS(READER, WAITING))), TRIAL_MS, 1500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(uncontended_kinds_take_one_round_trip_and_a_fenced_group_two),
        TIMELINE(a_group_is_all_or_nothing),
        TIMELINE(groups_that_wait_for_each_others_names_both_get_through),
        TIMELINE(of_two_groups_that_try_once_and_split_their_names_one_gets_them),
        TIMELINE(a_split_is_settled_where_no_offer_is_heard),
        TIMELINE(a_group_is_not_starved_and_starts_with_a_full_ttl),
        TIMELINE(a_groups_fence_is_valid_for_every_name_also_after_a_heal),
        TIMELINE(a_healed_node_does_not_back_a_groups_fence),
        TIMELINE(one_name_lost_is_all_lost_and_the_rest_are_not_renewed),
        TIMELINE(ten_callers_who_try_once_fill_three_slots),
        TIMELINE(the_last_of_many_slots_is_found),
        TIMELINE(a_semaphores_waiters_are_woken_in_order_whatever_its_size),
        TIMELINE(a_semaphore_outlives_a_dead_holder_and_a_frozen_waiter),
        TIMELINE(a_slot_that_only_looks_free_is_not_tried_without_a_pause),
        TIMELINE(a_thousand_waiting_readers_claim_about_once_each),
        TIMELINE(a_short_wait_behind_a_dead_waiter_is_no_worse_than_none),
        TIMELINE(a_waiting_writer_stops_new_readers_but_not_renewals),
        TIMELINE(readers_that_are_next_enter_together_and_a_later_writer_waits),
        TIMELINE(a_dead_reader_holds_a_writer_up_only_for_its_own_ttl),
        TIMELINE(a_reader_that_is_denied_a_command_does_not_end_the_others),
        TIMELINE(a_dead_writer_stops_blocking_readers),
        TIMELINE(a_stale_reader_leaves_a_writers_key_alone),
        TIMELINE(a_reader_from_before_a_writer_does_not_come_back_with_the_next_reader),
        TIMELINE(every_kind_outlives_a_restart_of_each_node_in_turn),
        TIMELINE(combinations_that_make_no_sense_are_refused_with_the_reason),
        TIMELINE(slots_that_are_released_together_go_to_the_first_waiters_of_any_client),
        TIMELINE(a_slot_changes_hands_at_once_whichever_node_is_far_away_or_frozen),
        TIMELINE(a_frozen_client_wastes_few_offers_however_many_waiters_it_has),
        TIMELINE(a_large_request_is_not_starved_by_small_ones_and_two_do_not_deadlock),
        TIMELINE(permits_are_all_or_none_and_have_one_fence),
        TIMELINE(a_downgrade_lets_readers_in_and_no_writer),
        TIMELINE(a_downgrade_that_reaches_some_nodes_late_or_never_loses_nothing),
        TIMELINE(a_frozen_writer_holds_readers_up_only_for_its_trial),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
