/* An operator's word that nodes have never granted a lock. */
#include "timeline.h"

static void on_finding(const redlock_finding *finding, redlock_status status, void *result) {
    *(redlock_status *)result = finding == NULL ? status : REDLOCK_PENDING;
}

static redlock_status init(void) {
    redlock_status result = REDLOCK_PENDING;
    join(C, NULL);
    assert_status(redlock_init_nodes(world.hosts[C].client, 0, on_finding, &result), REDLOCK_OK);
    while (result == REDLOCK_PENDING) {
        pass_ms(1);
    }
    host_crash(&world.hosts[C]);
    return result;
}

static redlock_status try_a_long_lock(uint32_t host) {
    return redlock_lock_status(start(host, "long", REDLOCK_OPTIONS(.ttl_ms = 600000))->lock);
}

TEST(new_nodes_grant_a_long_lock_within_seconds_under_any_prefix) {
    begin(3, 0);
    restart_all();
    join(A, NULL);
    pass_ms(10);
    assert_status(init(), REDLOCK_OK);
    assert_in_range(now_ms(), 3000, 4000);
    pass_ms(1000);
    assert_status(try_a_long_lock(A), REDLOCK_OK);
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.prefix = "app:"));
    assert_status(try_a_long_lock(B), REDLOCK_OK);
}

TEST(it_lasts_for_one_run_of_each_server) {
    begin(1, 0);
    restart(0);
    assert_status(init(), REDLOCK_OK);
    node_save(0);
    node_kill(&world, 0);
    node_start_from_snapshot(&world, 0);
    join(A, NULL);
    assert_status(try_a_long_lock(A), REDLOCK_RESTARTED);
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.prefix = "app:"));
    assert_status(try_a_long_lock(B), REDLOCK_RESTARTED);
}

TEST(a_holder_that_has_come_back_gets_it_refused) {
    begin(3, 0);
    host_open(&world.hosts[A], REDLOCK_CLIENT_OPTIONS(.prefix = "app:"));
    START(A, .renew = true);
    restart_all();
    assert_status(init(), REDLOCK_BUSY);
    join(B, NULL);
    assert_status(try_a_long_lock(B), REDLOCK_RESTARTED);
}

TEST(it_changes_nothing_unless_every_node_answers) {
    begin(3, 0);
    restart_all();
    node_kill(&world, 2);
    assert_status(init(), REDLOCK_NO_QUORUM);
    join(B, NULL);
    assert_status(try_a_long_lock(B), REDLOCK_RESTARTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(new_nodes_grant_a_long_lock_within_seconds_under_any_prefix),
        TIMELINE(it_lasts_for_one_run_of_each_server),
        TIMELINE(a_holder_that_has_come_back_gets_it_refused),
        TIMELINE(it_changes_nothing_unless_every_node_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
