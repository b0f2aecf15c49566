/* Living in someone else's process. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "support/harness.h"

TEST(descriptors_are_close_on_exec) {
    start_nodes(3);
    const int before = count_descriptors(true);
    redlock_client *client = OPEN();
    HOLD(client, "k", LONG_TTL);
    start_acquire(client, "k", REDLOCK_OPTIONS(.wait_ms = REDLOCK_FOREVER));
    WAIT_FOR(strstr(server_run(&nodes[0], "PUBSUB CHANNELS"), "redlock:wake:") != NULL);
    assert_int_equal(count_descriptors(true), before);
}

TEST(writing_to_a_dead_peer_raises_no_sigpipe) {
    struct sigaction action;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    start_nodes(1);
    redlock_client *client = OPEN(.nodes = format("unix://%s", nodes[0].socket_path));
    struct holder *holder = HOLD(client, "k", LONG_TTL);
    server_kill(&nodes[0]);
    assert_status(release(holder), REDLOCK_UNCONFIRMED);
    sigaction(SIGPIPE, NULL, &action);
    assert_true(action.sa_handler == SIG_DFL);
}

static int lock_in_child(uint32_t unused) {
    (void)unused;
    redlock_blocking *client = open_in_child(30000);
    redlock_blocking_lock *lock = NULL;
    assert_status(redlock_blocking_acquire(client, "child", REDLOCK_OPTIONS(LONG_TTL), &lock, NULL),
                  REDLOCK_OK);
    assert_status(redlock_blocking_acquire(client, "parent", NULL, &lock, NULL), REDLOCK_BUSY);
    redlock_blocking_free(client);
    return 0;
}

TEST(a_forked_child_opens_its_own_client_and_leaves_the_parents_alone) {
    start_nodes(1);
    redlock_client *client = OPEN();
    struct holder *holder = HOLD(client, "parent", LONG_TTL);
    assert_int_equal(await_child(start_child(lock_in_child, 0)), 0);
    const char *ours = format("%s", server_run(&nodes[0], "GET parent"));
    assert_memory_not_equal(server_run(&nodes[0], "GET child"), ours, 22);
    assert_status(extend(holder, 600000), REDLOCK_OK);
    assert_status(release(holder), REDLOCK_OK);
    assert_int_equal(node_of(client, 0).reconnects, 0);
}

static redlock_blocking *inherited;
static redlock_blocking_lock *inherited_lock;

static int use_what_was_inherited(uint32_t unused) {
    (void)unused;
    redlock_blocking_lock *lock = NULL;
    redlock_stats stats = {.size = sizeof stats};
    redlock_error error;
    assert_status(redlock_blocking_acquire(inherited, "j", NULL, &lock, &error), REDLOCK_CLOSED);
    assert_contains(error.message, "forked");
    assert_status(redlock_blocking_stats(inherited, &stats, NULL), REDLOCK_CLOSED);
    assert_status(redlock_blocking_set_credentials(inherited, NULL, NULL, NULL), REDLOCK_CLOSED);
    assert_int_equal(redlock_blocking_remaining_ms(inherited_lock), 0);
    assert_int_equal(redlock_blocking_watch(inherited_lock, REDLOCK_ACQUIRED, REDLOCK_FOREVER),
                     REDLOCK_LOST);
    assert_status(redlock_blocking_extend(inherited_lock, 1000, NULL), REDLOCK_CLOSED);
    assert_status(redlock_blocking_release(inherited_lock, NULL), REDLOCK_CLOSED);
    redlock_blocking_close(inherited);
    redlock_blocking_free(inherited);
    return 0;
}

TEST(a_forked_child_gets_errors_from_an_inherited_blocking_client) {
    start_nodes(1);
    inherited = open_in_child(30000);
    assert_status(
        redlock_blocking_acquire(inherited, "k", REDLOCK_OPTIONS(LONG_TTL), &inherited_lock, NULL),
        REDLOCK_OK);
    assert_int_equal(await_child(start_child(use_what_was_inherited, 0)), 0);
    assert_status(redlock_blocking_release(inherited_lock, NULL), REDLOCK_OK);
    redlock_blocking_free(inherited);
}

static int lock_with_streams_closed(uint32_t closed) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if ((closed >> fd & 1) != 0) {
            close(fd);
        }
    }
    redlock_blocking *client = open_in_child(30000);
    redlock_blocking_lock *lock = NULL;
    int result = (int)redlock_blocking_acquire(client, "k", REDLOCK_OPTIONS(LONG_TTL), &lock, NULL);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        result |= (fcntl(fd, F_GETFD) < 0) == ((closed >> fd & 1) != 0) ? 0 : 100;
    }
    redlock_blocking_release(lock, NULL);
    redlock_blocking_free(client);
    return result;
}

TEST(standard_streams_that_are_closed_stay_closed) {
    start_nodes(1);
    assert_int_equal(await_child(start_child(lock_with_streams_closed, 1)), 0);
    assert_int_equal(await_child(start_child(lock_with_streams_closed, 7)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IT(descriptors_are_close_on_exec),
        IT(writing_to_a_dead_peer_raises_no_sigpipe),
        IT(a_forked_child_opens_its_own_client_and_leaves_the_parents_alone),
        IT(a_forked_child_gets_errors_from_an_inherited_blocking_client),
        IT(standard_streams_that_are_closed_stay_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
