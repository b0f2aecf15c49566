/* How long a waiter waits for its turn. */
#include "timeline.h"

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
    enum { CUT_OFF, GUARDED, TOO_SLOW, TOO_SLOW_AND_POLLING };
    for (int trouble = CUT_OFF; trouble <= TOO_SLOW_AND_POLLING; trouble++) {
        begin(3, 3);
        node_kill(&world, 2);
        struct actor *a = START(A);
        START(B, WAITING, .ttl_ms = trouble == GUARDED ? REDLOCK_TTL_MAX_MS : 30);
        struct actor *c = START(C, WAITING);
        cut(B, 1, trouble == CUT_OFF ? 99000 : 0);
        world.hosts[B].delay_ns[0] = world.hosts[B].delay_ns[1] =
            trouble >= TOO_SLOW ? 20 * NS_PER_MS : 0;
        world.nodes[0].drops_messages = world.nodes[1].drops_messages =
            trouble == TOO_SLOW_AND_POLLING;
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

TEST(killed_waiters_delay_nobody_while_a_tool_subscribes_to_everything) {
    begin(3, 12);
    for (uint32_t node = 0; node < 3; node++) {
        world.nodes[node].has_eavesdropper = true;
    }
    struct actor *holder = START(0);
    for (uint32_t host = 1; host <= 10; host++) {
        START(host, WAITING);
    }
    const struct actor *last = START(11, WAITING);
    pass_ms(5);
    for (uint32_t host = 1; host <= 10; host++) {
        host_crash(&world.hosts[host]);
    }
    pass_ms(1);
    release(holder);
    assert_in_range(delay_of(last), 0, 2);
}

static uint64_t claims;

static void count_claims(struct world *in, const struct deed *deed) {
    (void)in;
    claims += strcmp(deed->what, "claim") == 0;
}

TEST(an_idle_waiter_seldom_claims_and_still_keeps_its_place) {
    for (int is_shared = 0; is_shared <= 1; is_shared++) {
        begin(1, 3);
        struct actor *a = START(A, .renew = true, .shared = is_shared);
        struct actor *b = START(B, WAITING);
        pass_ms(1000);
        claims = 0;
        world.after_deed = count_claims;
        pass_ms(120000);
        assert_in_range(claims, 120000 / REJOIN_MS - 1, 2 * 120000 / REJOIN_MS);
        const struct actor *c = START(C, WAITING);
        release(a);
        assert_in_range(delay_of(b), 0, 2);
        assert_string_equal(c->events, "");
        teardown(NULL);
    }
}

TEST(a_waiter_that_only_glances_comes_when_a_new_holders_short_key_expires) {
    begin(1, 1);
    block(0, "60000");
    const struct actor *a = START(A, WAITING);
    pass_ms(2000);
    NODE_RUN(&world, 0, "SET", "k", "the next holder", "PX", "1100");
    assert_in_range(delay_of(a), 1100, 1125);
}

TEST(a_waiter_keeps_its_turn_when_the_node_has_lost_its_connections_unnoticed) {
    begin(1, 3);
    struct actor *a = START(A);
    const struct actor *b = START(B, WAITING);
    const struct actor *c = START(C, WAITING);
    pass_ms(100);
    host_drop(&world.hosts[B], 0);
    for (uint32_t i = 0; i < world.wire_count; i++) {
        world.wires[i]->served &= !world.wires[i]->dropped;
    }
    /* It bears with a silent connection for offers for far longer than with this one. */
    while (world.hosts[B].client->endpoints[0].handshakes < 2) {
        pass_ms(1);
    }
    pass_ms(1);
    release(a);
    assert_in_range(delay_of(b), 0, POLL_MS + 2);
    assert_string_equal(c->events, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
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
        TIMELINE(killed_waiters_delay_nobody_while_a_tool_subscribes_to_everything),
        TIMELINE(an_idle_waiter_seldom_claims_and_still_keeps_its_place),
        TIMELINE(a_waiter_that_only_glances_comes_when_a_new_holders_short_key_expires),
        TIMELINE(a_waiter_keeps_its_turn_when_the_node_has_lost_its_connections_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
