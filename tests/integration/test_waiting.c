/* Waiting in turn, across processes. The bounds on its delays are in sim/test_turns.c. */
#include <signal.h>
#include <unistd.h>

#include "support/harness.h"

#define WAITING .wait_ms = REDLOCK_FOREVER
#define CARDS "k:redlock:cards:redlock:state"

enum { GRANTS_MAX = 4096 };

static struct turns {
    atomic_int inside;
    atomic_int count;
    atomic_bool stop;
    _Atomic uint64_t fence;
    uint32_t order[GRANTS_MAX];
} * turns_taken;

static void begin(uint32_t count) {
    turns_taken = shared_memory(sizeof *turns_taken);
    start_nodes(count);
}

static int take_turns(uint32_t id, bool until_stopped) {
    redlock_blocking *client = open_in_child(30000);
    do {
        redlock_blocking_lock *lock = NULL;
        assert_status(redlock_blocking_acquire(client, "k",
                                               REDLOCK_OPTIONS(LONG_TTL, WAITING, .fence = true),
                                               &lock, NULL),
                      REDLOCK_OK);
        assert_int_equal(turns_taken->inside++, 0);
        assert_true(redlock_blocking_fence(lock) > turns_taken->fence);
        turns_taken->fence = redlock_blocking_fence(lock);
        turns_taken->order[turns_taken->count % GRANTS_MAX] = id;
        turns_taken->count++;
        sleep_ms(1); /* the work */
        turns_taken->inside--;
        redlock_blocking_release(lock, NULL);
    } while (until_stopped && !turns_taken->stop);
    redlock_blocking_free(client);
    return 0;
}

static int take_one_turn(uint32_t id) {
    return take_turns(id, false);
}

static int take_turns_until_stopped(uint32_t id) {
    return take_turns(id, true);
}

static bool queues_hold(int64_t waiters) {
    for (uint32_t i = 0; i < node_count; i++) {
        if (nodes[i].pid != 0 && server_number(&nodes[i], "ZCARD k:redlock:queue") != waiters + 1) {
            return false;
        }
    }
    return true;
}

/* Starts the waiters one by one, behind a holder. */
static struct holder *line_up(pid_t *waiters, uint32_t count) {
    struct holder *holder = heard_by_all(HOLD(OPEN(), "k", LONG_TTL));
    for (uint32_t i = 0; i < count; i++) {
        waiters[i] = start_child(take_one_turn, i);
        WAIT_FOR(queues_hold(i + 1));
    }
    return holder;
}

static void expect_order(void) {
    pid_t waiters[6];
    release(line_up(waiters, 6));
    for (uint32_t i = 0; i < 6; i++) {
        assert_int_equal(await_child(waiters[i]), 0);
        assert_int_equal(turns_taken->order[i], i);
    }
    WAIT_FOR(keys_on_nodes() == 0);
}

TEST(processes_are_served_in_order) {
    begin(5);
    expect_order();
}

TEST(order_holds_with_two_of_five_nodes_down) {
    begin(5);
    server_kill(&nodes[0]);
    server_kill(&nodes[3]);
    expect_order();
}

TEST(order_holds_with_pub_sub_denied) {
    begin(3);
    run_on_all("ACL SETUSER default -subscribe -publish");
    expect_order();
}

TEST(order_holds_with_messages_dropped) {
    begin(3);
    for (uint32_t i = 0; i < 3; i++) {
        add_proxy(i)->drops_messages = true;
    }
    expect_order();
}

TEST(a_release_wakes_one_waiter_and_the_releaser_goes_to_the_back) {
    begin(1);
    const redlock_options *options = REDLOCK_OPTIONS(LONG_TTL, WAITING);
    redlock_client *client = OPEN();
    struct holder *first = hold(client, "k", options);
    struct holder *second = start_acquire(OPEN(), "k", options);
    WAIT_FOR(queues_hold(1));
    struct holder *third = start_acquire(OPEN(), "k", options);
    WAIT_FOR(queues_hold(2));
    start_release(first);
    struct holder *again = start_acquire(client, "k", options);
    assert_status(outcome_of(second), REDLOCK_OK);
    assert_int_equal(server_info(&nodes[0], "commandstats", "cmdstat_publish:calls="), 2);
    release(second);
    assert_status(outcome_of(third), REDLOCK_OK);
    assert_string_equal(again->events, "");
}

/* Nobody takes back the card of a waiter that was killed. It expires, but later than a test ends.
 */
static bool only_one_card_is_left(void) {
    bool is_one = true;
    for (uint32_t i = 0; i < node_count; i++) {
        is_one &= server_number(&nodes[i], "ZCARD " CARDS) <= 1;
    }
    return is_one && keys_on_nodes() == nodes_with(CARDS);
}

TEST(killed_frozen_and_cancelled_waiters_do_not_block_the_next) {
    pid_t killed = 0;
    begin(3);
    struct holder *holder = line_up(&killed, 1);
    WAIT_FOR(nodes_with(CARDS) > 0);
    const pid_t frozen = start_child(take_one_turn, 1);
    WAIT_FOR(queues_hold(2));
    struct holder *cancelled = start_acquire(OPEN(), "k", REDLOCK_OPTIONS(WAITING));
    WAIT_FOR(queues_hold(3));
    const pid_t last = start_child(take_one_turn, 7);
    WAIT_FOR(queues_hold(4));
    kill(killed, SIGKILL);
    freeze_child(frozen);
    assert_status(release(cancelled), REDLOCK_OK);
    release(holder);
    assert_int_equal(await_child(last), 0);
    thaw_child(frozen);
    assert_int_equal(await_child(frozen), 0);

    WAIT_FOR(only_one_card_is_left());
    assert_true(nodes_with(CARDS) > 0);
    for (uint32_t i = 0; i < node_count; i++) {
        const int64_t left_ms = server_number(&nodes[i], "PTTL " CARDS);
        assert_true(left_ms != -1 && left_ms <= 120000);
    }
}

static int hold_and_crash(uint32_t unused) {
    (void)unused;
    redlock_blocking *client = open_in_child(0);
    redlock_blocking_lock *lock = NULL;
    return (int)redlock_blocking_acquire(client, "k", REDLOCK_OPTIONS(.ttl_ms = 1500, WAITING),
                                         &lock, NULL);
}

TEST(a_crashed_holders_successor_has_a_whole_ttl) {
    begin(3);
    assert_int_equal(await_child(start_child(hold_and_crash, 0)), 0);
    struct holder *holder = HOLD(OPEN(), "k", .ttl_ms = 1000, WAITING);
    assert_true(redlock_remaining_ms(holder->lock) > 0);
    assert_status(extend(holder, 1000), REDLOCK_OK);
}

TEST(a_dead_waiters_queue_expires) {
    pid_t waiter = 0;
    begin(3);
    line_up(&waiter, 1);
    kill(waiter, SIGKILL);
    WAIT_FOR(nodes_with("k:redlock:queue") == 0);
}

TEST(fifty_processes_at_once_all_get_a_turn) {
    pid_t waiters[50];
    begin(5);
    for (uint32_t i = 0; i < 50; i++) {
        waiters[i] = start_child(take_one_turn, i);
    }
    for (uint32_t i = 0; i < 50; i++) {
        assert_int_equal(await_child(waiters[i]), 0);
    }
    assert_int_equal(turns_taken->count, 50);
}

TEST(tight_loops_without_pub_sub_do_not_starve_a_waiter) {
    begin(3);
    run_on_all("ACL SETUSER default -subscribe -publish");
    start_child(take_turns_until_stopped, 0);
    WAIT_FOR(turns_taken->count > 10);
    assert_int_equal(await_child(start_child(take_one_turn, 1)), 0);
}

TEST(hand_offs_go_on_while_nodes_restart) {
    pid_t workers[4];
    begin(5);
    for (uint32_t i = 0; i < 4; i++) {
        workers[i] = start_child(take_turns_until_stopped, i);
    }
    /* The other three grant while these are inside their guard. */
    for (uint32_t i = 0; i < 6; i++) {
        const int count = turns_taken->count;
        WAIT_FOR(turns_taken->count > count + 20);
        server_kill(&nodes[i % 2]);
        WAIT_FOR(turns_taken->count > count + 40);
        server_start(&nodes[i % 2], "");
    }
    turns_taken->stop = true;
    for (uint32_t i = 0; i < 4; i++) {
        assert_int_equal(await_child(workers[i]), 0);
    }
}

TEST(an_unmet_wait_says_why_and_a_long_one_rides_out_an_outage) {
    begin(3);
    redlock_client *client = OPEN();
    struct holder *holder = heard_by_all(HOLD(client, "k", LONG_TTL));
    struct holder *leader = start_acquire(client, "k", REDLOCK_OPTIONS(.ttl_ms = 3000, WAITING));
    WAIT_FOR(queues_hold(1));
    EXPECT_FAILURE(client, "k", REDLOCK_BUSY, .wait_ms = 50);
    EXPECT_FAILURE(OPEN(), "k", REDLOCK_BUSY, .wait_ms = 50);
    server_kill(&nodes[0]);
    server_kill(&nodes[1]);
    WAIT_FOR(redlock_lock_status(leader->lock) == REDLOCK_NO_QUORUM);
    EXPECT_FAILURE(client, "k", REDLOCK_NO_QUORUM, .wait_ms = 50);
    EXPECT_FAILURE(OPEN(), "k", REDLOCK_NO_QUORUM, .wait_ms = 50);
    start_release(holder);
    server_start(&nodes[0], "");
    server_start(&nodes[1], "");
    assert_status(outcome_of(leader), REDLOCK_OK);
}

TEST(a_thousand_local_waiters_are_one_on_the_nodes_and_are_served_in_order) {
    static struct holder *waiters[1000];
    begin(3);
    struct holder *holder = heard_by_all(HOLD(OPEN(), "k", LONG_TTL));
    redlock_client *client = OPEN();
    for (size_t i = 0; i < 1000; i++) {
        waiters[i] = start_acquire(client, "k", REDLOCK_OPTIONS(LONG_TTL, WAITING));
    }
    WAIT_FOR(queues_hold(1));
    assert_in_range(server_info(&nodes[0], "commandstats", "cmdstat_set:calls="), 2, 100);
    for (size_t i = 0; i < 1000; i++) {
        start_release(holder);
        holder = waiters[i];
        assert_status(outcome_of(holder), REDLOCK_OK);
    }
    release(holder);
    WAIT_FOR(keys_on_nodes() == 0);
}

/* Its exit status is 0 if it got the lock. It holds it until the key "go" exists. */
static int lock_with_redis_py(uint32_t unused) {
    (void)unused;
    execl(REDIS_PYTHON, REDIS_PYTHON, "-c",
          "import redis, sys, time\n"
          "node = redis.Redis('127.0.0.1', int(sys.argv[1]))\n"
          "lock = node.lock('k', timeout=600)\n"
          "if not lock.acquire(blocking=False): sys.exit(75)\n"
          "while not node.exists('go'): time.sleep(0.005)\n"
          "lock.release()\n",
          format("%u", nodes[0].port), NULL);
    return 1;
}

TEST(we_and_redis_py_exclude_each_other) {
    begin(1);
    redlock_client *client = OPEN();
    struct holder *ours = HOLD(client, "k", LONG_TTL);
    assert_int_equal(WEXITSTATUS(await_child(start_child(lock_with_redis_py, 0))), 75);
    release(ours);

    const pid_t theirs = start_child(lock_with_redis_py, 0);
    WAIT_FOR(nodes_with("k") == 1);
    EXPECT_FAILURE(client, "k", REDLOCK_BUSY, LONG_TTL);
    struct holder *waiter = start_acquire(client, "k", REDLOCK_OPTIONS(LONG_TTL, WAITING));
    WAIT_FOR(queues_hold(1));
    assert_string_equal(waiter->events, "");
    run_on_all("SET go 1");
    assert_int_equal(await_child(theirs), 0);
    assert_status(outcome_of(waiter), REDLOCK_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IT(processes_are_served_in_order),
        IT(order_holds_with_two_of_five_nodes_down),
        IT(order_holds_with_pub_sub_denied),
        IT(order_holds_with_messages_dropped),
        IT(a_release_wakes_one_waiter_and_the_releaser_goes_to_the_back),
        IT(killed_frozen_and_cancelled_waiters_do_not_block_the_next),
        IT(a_crashed_holders_successor_has_a_whole_ttl),
        IT(a_dead_waiters_queue_expires),
        IT(fifty_processes_at_once_all_get_a_turn),
        IT(tight_loops_without_pub_sub_do_not_starve_a_waiter),
        IT(hand_offs_go_on_while_nodes_restart),
        IT(an_unmet_wait_says_why_and_a_long_one_rides_out_an_outage),
        IT(a_thousand_local_waiters_are_one_on_the_nodes_and_are_served_in_order),
        IT(we_and_redis_py_exclude_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
