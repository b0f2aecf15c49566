/* What reaches the log, and what it must leave alone. */
#include "rig.h"

static void release_when_lost(redlock_lock *handle, redlock_event event, void *data) {
    (void)data;
    if (event == REDLOCK_LOST) {
        redlock_release(handle, NULL, NULL);
    }
}

/* Each loss is a line. */
static void lose_locks(int count, int64_t by_ms) {
    for (int i = 0; i < count; i++) {
        redlock_acquire(client, "redlock:doctor:short", REDLOCK_OPTIONS(.ttl_ms = 10),
                        release_when_lost, NULL, NULL);
        turn();
        all_answer(YES, 0);
    }
    at_ms(by_ms);
    assert_contains(logged, "W lock \"redlock:doctor:short\" was lost");
}

TEST(a_description_outlasts_the_logs_own) {
    ACQUIRE();
    all_answer(YES, 0);
    const char *description = redlock_describe(lock);
    lose_locks(1, 10);
    assert_contains(description, "lock \"k\" is held");
}

TEST(a_flood_drowns_neither_a_danger_nor_an_outage) {
    reopen(REDLOCK_CLIENT_OPTIONS(.nodes = "a", .restart_guard_ms = 4000));
    admit(0, "a", 3600);
    lose_locks(200, 10);
    ACQUIRE(.ttl_ms = 4001);
    assert_contains(logged, "U (136 lines left out) a TTL of 4001 ms exceeds the restart guard");
    goes_down(0, REDLOCK_NODE_UNREACHABLE);
    turn();
    assert_contains(logged, "E the quorum is lost");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(a_description_outlasts_the_logs_own),
        RIGGED(a_flood_drowns_neither_a_danger_nor_an_outage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
