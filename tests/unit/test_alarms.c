/* What a host is told of the quorum, and of whether a lock can be had. */
#include "rig.h"

static char told[16];

static void on_quorum(bool has_quorum, void *data) {
    (void)data;
    told[strlen(told)] = has_quorum ? 'Q' : 'q';
}

static void on_ready(bool ready, void *data) {
    (void)data;
    told[strlen(told)] = ready ? 'R' : 'r';
}

static void open_with_alarms(void) {
    memset(told, 0, sizeof told);
    reopen(REDLOCK_CLIENT_OPTIONS(.nodes = "a b c", .on_quorum = on_quorum, .on_ready = on_ready));
}

static uint64_t ready_in_ms(void) {
    redlock_stats stats = {.size = sizeof stats};
    assert_status(redlock_client_stats(client, &stats), REDLOCK_OK);
    return stats.ready_in_ms;
}

TEST(a_start_during_an_outage_is_logged) {
    open_with_alarms();
    admit(0, "a", 3600);
    goes_down(1, REDLOCK_NODE_UNREACHABLE);
    turn();
    assert_string_equal(logged, "");
    goes_down(2, REDLOCK_NODE_UNREACHABLE);
    turn();
    assert_string_equal(logged, "E there is no quorum: 1 of 3 nodes are usable\n");
    assert_string_equal(told, "");
    assert_int_equal(ready_in_ms(), REDLOCK_FOREVER);
    admit(1, "b", 3600);
    turn();
    assert_string_equal(told, "QR");
}

TEST(ready_comes_just_when_the_guard_lets_a_lock_through) {
    open_with_alarms();
    admit(0, "a", 3600);
    admit(1, "b", 4);
    turn();
    assert_contains(logged, "W no lock can be had for 7001 ms");
    assert_int_equal(ready_in_ms(), 7001);
    at_ms(7000);
    assert_string_equal(told, "Q");
    at_ms(7001);
    assert_string_equal(told, "QR");
    assert_contains(logged, "I the restart guard is over");
    assert_int_equal(ready_in_ms(), 0);
    ACQUIRE();
    answer(0, YES, 0);
    answer(1, YES, 0);
    goes_down(2, REDLOCK_NODE_UNREACHABLE);
    turn();
    assert_string_equal(events, "A");
}

TEST(a_restart_ends_ready_and_not_the_quorum) {
    open_with_alarms();
    admit(0, "a", 3600);
    admit(1, "b", 3600);
    turn();
    admit(1, "b again", 0);
    turn();
    assert_string_equal(told, "QRr");
    goes_down(0, REDLOCK_NODE_UNREACHABLE);
    turn();
    assert_string_equal(told, "QRrq");
}

TEST(the_guard_is_that_of_the_longest_ttl_asked_for) {
    open_with_alarms();
    admit(0, "a", 5);
    admit(1, "b", 5);
    ACQUIRE(.ttl_ms = 3500);
    assert_string_equal(told, "QR");
    release();
    ACQUIRE(.ttl_ms = 60000);
    assert_string_equal(told, "QRr");
    assert_int_equal(ready_in_ms(), 56001);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(a_start_during_an_outage_is_logged),
        RIGGED(ready_comes_just_when_the_guard_lets_a_lock_through),
        RIGGED(a_restart_ends_ready_and_not_the_quorum),
        RIGGED(the_guard_is_that_of_the_longest_ttl_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
