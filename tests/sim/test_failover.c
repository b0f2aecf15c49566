/* A replica that is promoted behind a node's address. */
#include "timeline.h"

static void fail_over(uint32_t node) {
    node_kill(&world, node);
    node_promote(&world, node, true);
}

/* The holder has a bare majority, of n0 and n1. */
static void hold_barely(void) {
    block(2, "10");
    assert_string_equal(START(A)->events, "A");
    pass_ms(100);
}

TEST(a_client_that_connects_afterwards_waits_out_the_guard) {
    begin(3, 1);
    fail_over(1);
    pass_ms(20000);
    hold_barely();
    fail_over(1);
    world.hosts[A].paused_until_ns = 99 * NS_PER_S;
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS());
    assert_in_range(delay_of(START(B, WAITING)), 9800, 10000);
}

TEST(a_connected_client_sees_by_its_next_ping_what_kept_the_connection) {
    for (int is_another = 0; is_another <= 1; is_another++) {
        begin(3, 2);
        node_promote(&world, 1, false);
        pass_ms(20000);
        hold_barely();
        node_promote(&world, 1, is_another);
        pass_ms(1005);
        assert_in_range(delay_of(START(B, WAITING)), 8700, 9000);
        teardown(NULL);
    }
}

TEST(the_guard_runs_once_for_all_clients) {
    begin(1, 1);
    fail_over(0);
    pass_ms(6000);
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS());
    assert_in_range(delay_of(START(B, WAITING)), 4000, 4050);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_client_that_connects_afterwards_waits_out_the_guard),
        TIMELINE(a_connected_client_sees_by_its_next_ping_what_kept_the_connection),
        TIMELINE(the_guard_runs_once_for_all_clients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
