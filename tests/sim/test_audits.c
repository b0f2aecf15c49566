/* What an audit concludes from notes that it reads at a different moment on each node. */
#include "timeline.h"

static uint32_t alarms;
static redlock_status result;

static void on_advice(const redlock_advice *advice, redlock_status status, void *data) {
    (void)data;
    if (advice != NULL) {
        alarms += advice->level == REDLOCK_LOG_UNSAFE;
    } else {
        result = status;
    }
}

/* C lists n0 to n2, and is far from n2. */
static void begin_with_b_on(const char *list) {
    begin(5, 0);
    world.hosts[C].delay_ns[2] = 20 * NS_PER_MS;
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.nodes = list));
    host_open(&world.hosts[C], REDLOCK_CLIENT_OPTIONS(.nodes = "n0 n1 n2"));
}

/* B takes its first lock `lock_ms` after C's audit starts. */
static uint32_t alarms_of_an_audit(int64_t lock_ms) {
    until_ms(200);
    alarms = 0;
    result = REDLOCK_PENDING;
    assert_status(redlock_audit(world.hosts[C].client, on_advice, NULL), REDLOCK_OK);
    pass_ms(lock_ms);
    assert_string_equal(START(B)->events, "A");
    until_ms(500);
    assert_status(result, REDLOCK_OK);
    teardown(NULL);
    return alarms;
}

TEST(a_note_of_the_same_list_raises_no_alarm_at_whatever_moment_it_lands) {
    for (int64_t lock_ms = 0; lock_ms < 100; lock_ms += 2) {
        begin_with_b_on("n0 n1 n2");
        assert_int_equal(alarms_of_an_audit(lock_ms), 0);
    }
}

TEST(a_note_of_another_list_raises_one_even_if_it_has_only_just_landed) {
    begin_with_b_on("n2 n3 n4");
    until_ms(150);
    assert_string_equal(start(B, "other", REDLOCK_OPTIONS())->events, "A");
    assert_int_equal(alarms_of_an_audit(5), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_note_of_the_same_list_raises_no_alarm_at_whatever_moment_it_lands),
        TIMELINE(a_note_of_another_list_raises_one_even_if_it_has_only_just_landed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
