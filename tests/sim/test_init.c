/* An operator's word that nodes have never granted a lock. */
#include "timeline.h"

static redlock_status try_a_long_lock(uint32_t host) {
    return redlock_lock_status(start(host, "long", REDLOCK_OPTIONS(.ttl_ms = 600000))->lock);
}

TEST(new_nodes_grant_a_long_lock_within_seconds_under_any_prefix) {
    begin(3, 0);
    restart_all();
    join(A, NULL);
    pass_ms(10);
    assert_status(init_nodes(NULL, 0), REDLOCK_OK);
    assert_in_range(now_ms(), 3000, 4000);
    pass_ms(1000);
    assert_status(try_a_long_lock(A), REDLOCK_OK);
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.prefix = "app:"));
    assert_status(try_a_long_lock(B), REDLOCK_OK);
}

TEST(it_lasts_for_one_run_of_each_server) {
    begin(1, 0);
    restart(0);
    assert_status(init_nodes(NULL, 0), REDLOCK_OK);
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
    assert_status(init_nodes(NULL, 0), REDLOCK_BUSY);
    join(B, NULL);
    assert_status(try_a_long_lock(B), REDLOCK_RESTARTED);
}

TEST(it_changes_nothing_unless_every_node_answers) {
    begin(3, 0);
    restart_all();
    node_kill(&world, 2);
    assert_status(init_nodes(NULL, 0), REDLOCK_NO_QUORUM);
    join(B, NULL);
    assert_status(try_a_long_lock(B), REDLOCK_RESTARTED);
}

TEST(it_refuses_nodes_that_show_a_flush) {
    begin(3, 0);
    restart_all();
    node_flush(&world, 1, false);
    assert_status(init_nodes(NULL, 0), REDLOCK_BUSY);
    join(B, NULL);
    assert_status(try_a_long_lock(B), REDLOCK_RESTARTED);
}

static void open_with_a_prefix(uint32_t host) {
    host_open(&world.hosts[host], REDLOCK_CLIENT_OPTIONS(.prefix = "app:"));
}

TEST(it_reaches_a_prefix_whose_client_is_connected) {
    begin(1, 0);
    restart(0);
    open_with_a_prefix(A);
    assert_status(init_nodes(NULL, 0), REDLOCK_OK);
    pass_ms(1100);
    assert_status(try_a_long_lock(A), REDLOCK_OK);
}

static void pause_after_the_search(struct world *unused, const struct deed *deed) {
    (void)unused;
    if (strcmp(deed->what, "trace") == 0) {
        world.after_deed = NULL;
        world.hosts[C].paused_until_ns = world.now_ns + 1500 * NS_PER_MS;
    }
}

static void ignore_finding(const redlock_finding *finding, redlock_status status, void *data) {
    (void)finding, (void)status, (void)data;
}

TEST(it_does_not_cover_a_ledger_that_has_been_written_since_its_search) {
    begin(1, 0);
    open_with_a_prefix(A);
    pass_ms(100);
    join(C, NULL);
    world.after_deed = pause_after_the_search;
    assert_status(
        redlock_init_nodes(world.hosts[C].client, REDLOCK_INIT_AT_ONCE, ignore_finding, NULL),
        REDLOCK_OK);
    while (world.after_deed != NULL) {
        pass_ms(1);
    }
    assert_status(outcome_of(START(A)), REDLOCK_OK);
    pause_until_ms(A, 99000);
    NODE_RUN(&world, 0, "DEL", "app:k", "app:" LEDGER_NAME, "app:" LEDGER_NAME STATE_SUFFIX);
    open_with_a_prefix(B);
    const struct actor *b = START(B, WAITING);
    pass_ms(8000);
    assert_int_equal(node_record(&world, 0).cause, REDLOCK_AGE_INIT);
    assert_string_equal(b->events, "");
}

TEST(it_covers_only_the_first_ledger_of_a_prefix) {
    for (int is_older = 0; is_older <= 1; is_older++) {
        begin(1, 0);
        if (is_older) {
            open_with_a_prefix(A);
            pass_ms(10);
            pause_until_ms(A, 99000);
        }
        assert_status(init_nodes(NULL, 0), REDLOCK_OK);
        if (!is_older) {
            open_with_a_prefix(A);
            assert_status(outcome_of(START(A)), REDLOCK_OK);
            pause_until_ms(A, 99000);
        }
        NODE_RUN(&world, 0, "SET", "cached", "page", "PX", "1000");
        NODE_RUN(&world, 0, "DEL", "app:k", "app:" LEDGER_NAME);
        open_with_a_prefix(B);
        assert_status(outcome_of(START(B)), REDLOCK_RESTARTED);
        teardown(NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(new_nodes_grant_a_long_lock_within_seconds_under_any_prefix),
        TIMELINE(it_lasts_for_one_run_of_each_server),
        TIMELINE(a_holder_that_has_come_back_gets_it_refused),
        TIMELINE(it_changes_nothing_unless_every_node_answers),
        TIMELINE(it_refuses_nodes_that_show_a_flush),
        TIMELINE(it_reaches_a_prefix_whose_client_is_connected),
        TIMELINE(it_does_not_cover_a_ledger_that_has_been_written_since_its_search),
        TIMELINE(it_covers_only_the_first_ledger_of_a_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
