/* What readings of a node's clock can prove. */
#include "quorum/clock.h"
#include "support/testing.h"

static int64_t jump_ms(struct node_clock *clock, int64_t node_ms, int64_t asked_ms,
                       int64_t heard_ms) {
    const struct reading reading = {(1000000 + node_ms) * NS_PER_MS, asked_ms * NS_PER_MS,
                                    heard_ms * NS_PER_MS};
    return clock_take(clock, reading, 10000) / NS_PER_MS;
}

TEST(late_replies_and_the_allowed_drift_prove_nothing) {
    struct node_clock clock = {0};
    for (int64_t ms = 0; ms < 3600000; ms += 10000) {
        const int64_t delay_ms = ms % 30000 == 0 ? 9000 : 0;
        const int64_t read_ms = ms + (ms % 20000 == 0 ? delay_ms : 0);
        assert_int_equal(jump_ms(&clock, read_ms * 101 / 100, ms, ms + delay_ms + 1), 0);
    }
}

TEST(a_step_is_reported_once_as_is_a_client_whose_clock_stood_still) {
    struct node_clock clock = {0};
    jump_ms(&clock, 0, 0, 0);
    assert_int_equal(jump_ms(&clock, 6000, 1000, 1000), 4990);
    assert_int_equal(jump_ms(&clock, 7000, 2000, 2000), 0);
    assert_int_equal(jump_ms(&clock, 3000, 3000, 3000), -4990);
}

TEST(a_small_excess_adds_up) {
    struct node_clock clock = {0};
    int64_t second = 0;
    while (jump_ms(&clock, second * 1020, second * 1000, second * 1000) == 0 && second < 100) {
        second++;
    }
    assert_int_equal(second, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_replies_and_the_allowed_drift_prove_nothing),
        cmocka_unit_test(a_step_is_reported_once_as_is_a_client_whose_clock_stood_still),
        cmocka_unit_test(a_small_excess_adds_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
