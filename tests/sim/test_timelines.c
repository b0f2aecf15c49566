/* Whole clients and the real scripts on the virtual clock, where time bounds can be exact. */
#include <stdio.h>
#include <stdlib.h>

#include "inside.h"
#include "support/testing.h"
#include "world.h"

#define TIMELINE(name) cmocka_unit_test_teardown(name, teardown)
#define START(host, ...) start(host, "k", REDLOCK_OPTIONS(__VA_ARGS__))
#define WAITING .wait_ms = REDLOCK_FOREVER

enum { A, B, C };

struct actor {
    redlock_lock *lock;
    char events[16];
    int64_t acquired_ms;
};

static struct world world;
static struct actor actors[30000];
static size_t actor_count;

void world_failed(const char *problem) {
    fail_msg("%s", problem);
    abort();
}

static int64_t now_ms(void) {
    return world.now_ns / NS_PER_MS;
}

static void until_ms(int64_t ms) {
    world_run_until(&world, ms * NS_PER_MS);
}

static void pass_ms(int64_t ms) {
    world_run_until(&world, world.now_ns + ms * NS_PER_MS);
}

static void begin(uint32_t node_count, uint32_t host_count) {
    world_init(&world, 1, node_count);
    world.tracing = getenv("TRACE") != NULL;
    for (uint32_t i = 0; i < host_count; i++) {
        host_open(&world.hosts[i], REDLOCK_CLIENT_OPTIONS());
    }
    pass_ms(1);
}

static void release(struct actor *actor) {
    redlock_release(actor->lock, NULL, NULL);
    actor->lock = NULL;
}

static int teardown(void **state) {
    (void)state;
    for (; actor_count > 0; actor_count--) {
        if (actors[actor_count - 1].lock != NULL) {
            release(&actors[actor_count - 1]);
        }
    }
    world_destroy(&world);
    return 0;
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)lock;
    struct actor *actor = data;
    note_event(actor->events, sizeof actor->events, event);
    actor->acquired_ms = event == REDLOCK_ACQUIRED ? now_ms() : actor->acquired_ms;
}

static struct actor *launch(uint32_t host, const char *name, const redlock_options *options) {
    struct actor *actor = &actors[actor_count++];
    *actor = (struct actor){0};
    assert_status(
        redlock_acquire(world.hosts[host].client, name, options, on_event, actor, &actor->lock),
        REDLOCK_OK);
    return actor;
}

static struct actor *start(uint32_t host, const char *name, const redlock_options *options) {
    struct actor *actor = launch(host, name, options);
    pass_ms(3);
    return actor;
}

static void cut(uint32_t host, uint32_t node, int64_t end_ms) {
    world.hosts[host].cut_until_ns[node] = end_ms * NS_PER_MS;
}

static void restart(uint32_t node) {
    node_kill(&world, node);
    node_start(&world, node);
}

static void block(uint32_t node, const char *ttl_ms) {
    NODE_RUN(&world, node, "SET", "k", "another library's", "NX", "PX", ttl_ms);
}

/* How long after now the actor gets the lock. */
static int64_t delay_of(const struct actor *actor) {
    const int64_t from_ms = now_ms();
    assert_string_equal(actor->events, "");
    while (actor->events[0] == '\0' && now_ms() < from_ms + 60000) {
        pass_ms(1);
    }
    assert_int_equal(actor->events[0], 'A');
    return actor->acquired_ms - from_ms;
}

TEST(a_healed_node_that_restarted_cannot_back_two_holders) {
    begin(3, 1);
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.timeout_ms = 5000));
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
    assert_string_equal(b->events, "A");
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
    pass_ms(100);
    assert_string_equal(a->events, "F");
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

TEST(a_waiter_that_is_gone_delays_the_next_by_less_than_a_second) {
    enum { CANCELLED, KILLED, FROZEN };
    static const int64_t bounds_ms[] = {2, 2, 550};
    for (int fate = CANCELLED; fate <= FROZEN; fate++) {
        begin(5, 3);
        struct actor *a = START(A);
        struct actor *b = START(B, WAITING);
        struct actor *c = START(C, WAITING);
        if (fate == CANCELLED) {
            release(b);
        } else if (fate == KILLED) {
            host_crash(&world.hosts[B]);
        } else {
            world.hosts[B].paused_until_ns = 99 * NS_PER_S;
        }
        pass_ms(1);
        release(a);
        assert_in_range(delay_of(c), 0, bounds_ms[fate]);
        teardown(NULL);
    }
}

TEST(the_holder_and_the_first_waiter_crash_together) {
    begin(3, 3);
    START(A);
    START(B, WAITING);
    struct actor *c = START(C, WAITING);
    until_ms(9000);
    host_crash(&world.hosts[A]);
    host_crash(&world.hosts[B]);
    assert_in_range(delay_of(c), 1000, 1030);
}

TEST(without_offers_a_waiter_is_one_poll_late_and_keeps_its_turn) {
    for (int dropped = 0; dropped <= 1; dropped++) {
        begin(3, 2);
        for (uint32_t node = 0; node < 3; node++) {
            world.nodes[node].drops_messages = dropped;
            node_deny(node, dropped ? "" : "SUBSCRIBE");
        }
        struct actor *a = START(A);
        struct actor *b = START(B, WAITING);
        release(a);
        struct actor *again = launch(A, "k", REDLOCK_OPTIONS(WAITING));
        assert_in_range(delay_of(b), 0, 252);
        assert_string_equal(again->events, "");
        teardown(NULL);
    }
}

TEST(another_librarys_release_is_noticed_within_one_poll) {
    begin(1, 1);
    block(0, "60000");
    struct actor *a = START(A, WAITING);
    pass_ms(1000);
    NODE_RUN(&world, 0, "DEL", "k");
    assert_in_range(delay_of(a), 0, 252);
}

TEST(a_waiter_gets_the_lock_as_soon_as_the_guard_allows) {
    begin(3, 1);
    restart(0);
    restart(1);
    pass_ms(100);
    assert_in_range(delay_of(START(A, .ttl_ms = 3000, WAITING)), 2900, 3000);
}

TEST(a_waiter_that_cannot_win_does_not_block_those_who_can) {
    enum { CUT_OFF, GUARDED, TOO_SLOW };
    for (int trouble = CUT_OFF; trouble <= TOO_SLOW; trouble++) {
        begin(3, 3);
        node_kill(&world, 2);
        struct actor *a = START(A);
        START(B, WAITING, .ttl_ms = trouble == GUARDED ? REDLOCK_TTL_MAX_MS : 30);
        struct actor *c = START(C, WAITING);
        cut(B, 1, trouble == CUT_OFF ? 99000 : 0);
        world.hosts[B].delay_ns[0] = world.hosts[B].delay_ns[1] =
            trouble == TOO_SLOW ? 20 * NS_PER_MS : 0;
        release(a);
        assert_in_range(delay_of(c), 0, 800);
        teardown(NULL);
    }
}

TEST(a_waiter_that_a_stale_key_keeps_from_its_quorum_lets_others_by) {
    for (int refusal_first = 0; refusal_first <= 1; refusal_first++) {
        begin(5, 2);
        block(0, "600000");
        cut(A, 3, 99000);
        cut(A, 4, 99000);
        world.hosts[A].delay_ns[0] = refusal_first ? 0 : 2 * NS_PER_MS;
        world.hosts[A].delay_ns[1] = world.hosts[A].delay_ns[2] = NS_PER_MS;
        struct actor *a = START(A, WAITING);
        pass_ms(2000);
        for (int turn = 0; turn < 10; turn++) {
            struct actor *b = launch(B, "k", REDLOCK_OPTIONS(WAITING));
            assert_in_range(delay_of(b), 0, 800);
            pass_ms(100 * turn);
            release(b);
        }
        NODE_RUN(&world, 0, "DEL", "k");
        assert_in_range(delay_of(a), 0, 800);
        teardown(NULL);
    }
}

TEST(a_waiter_gets_its_turn_among_holders_who_share_one_node_with_it) {
    begin(5, 3);
    cut(A, 3, 99000);
    cut(A, 4, 99000);
    for (uint32_t host = B; host <= C; host++) {
        cut(host, 1, 99000);
        cut(host, 2, 99000);
    }
    pass_ms(3000);
    struct actor *others[] = {START(B, WAITING), START(C, WAITING)};
    struct actor *a = START(A, WAITING);
    for (uint32_t turn = 0; turn < 10 && a->events[0] == '\0'; turn++) {
        pass_ms(1000);
        release(others[turn % 2]);
        others[turn % 2] = START(B + turn % 2, WAITING);
    }
    assert_string_equal(a->events, "A");
}

TEST(a_young_node_and_a_failing_one_do_not_make_a_waiter_spin) {
    begin(3, 1);
    restart(0);
    node_deny(1, "SET");
    START(A, WAITING);
    pass_ms(2000);
    assert_in_range(world.commands, 10, 200);
}

TEST(local_waiters_keep_their_place_among_other_clients) {
    begin(3, 3);
    struct actor *order[] = {NULL, NULL, NULL, NULL, NULL, NULL, NULL};
    static const uint32_t hosts[] = {A, B, B, B, C, B, C};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        order[i] = START(hosts[i], WAITING);
    }
    for (size_t i = 1; i < COUNT_OF(order); i++) {
        release(order[i - 1]);
        assert_in_range(delay_of(order[i]), 0, 2);
        pass_ms(1);
    }
}

static uint64_t cost_of_waiters(int count) {
    begin(3, 2);
    START(A, .ttl_ms = 60000);
    for (int i = 0; i < count; i++) {
        launch(B, "k", REDLOCK_OPTIONS(WAITING));
    }
    until_ms(10000);
    const uint64_t commands = world.commands;
    teardown(NULL);
    return commands;
}

TEST(a_thousand_local_waiters_cost_what_one_does) {
    const uint64_t one = cost_of_waiters(1);
    assert_in_range(one, 3 * 40, 3 * 120);
    assert_in_range(cost_of_waiters(1000), 0, one + one / 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_healed_node_that_restarted_cannot_back_two_holders),
        TIMELINE(a_node_that_lacks_the_key_cannot_make_up_a_quorum),
        TIMELINE(a_fast_node_does_not_outrun_the_validity),
        TIMELINE(a_mark_is_raised_only_where_the_token_stands),
        TIMELINE(a_fence_rises_over_any_majority_and_any_clock),
        TIMELINE(a_step_of_the_wall_clock_changes_no_validity),
        TIMELINE(a_maximum_hold_lets_the_next_waiter_in),
        TIMELINE(a_short_outage_is_a_risk_and_then_a_recovery),
        TIMELINE(a_short_lock_on_a_slow_network_harms_no_other),
        TIMELINE(an_acquire_takes_one_round_trip_to_the_median_node),
        TIMELINE(a_frozen_node_has_a_bounded_backlog),
        TIMELINE(a_burst_of_acquires_does_not_crowd_out_a_renewal),
        TIMELINE(a_waiter_that_is_gone_delays_the_next_by_less_than_a_second),
        TIMELINE(the_holder_and_the_first_waiter_crash_together),
        TIMELINE(without_offers_a_waiter_is_one_poll_late_and_keeps_its_turn),
        TIMELINE(another_librarys_release_is_noticed_within_one_poll),
        TIMELINE(a_waiter_gets_the_lock_as_soon_as_the_guard_allows),
        TIMELINE(a_waiter_that_cannot_win_does_not_block_those_who_can),
        TIMELINE(a_waiter_that_a_stale_key_keeps_from_its_quorum_lets_others_by),
        TIMELINE(a_waiter_gets_its_turn_among_holders_who_share_one_node_with_it),
        TIMELINE(a_young_node_and_a_failing_one_do_not_make_a_waiter_spin),
        TIMELINE(local_waiters_keep_their_place_among_other_clients),
        TIMELINE(a_thousand_local_waiters_cost_what_one_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
