/* A connection whose loop has stalled, on a Unix socket whose other end the test holds. */
#include <stdlib.h>
#include <unistd.h>

#include "net/connection.h"
#include "support/testing.h"

static char piece[1024];

static void on_connected(void *context, uint32_t number) {
    (void)context, (void)number;
}

static void on_failed(void *context, uint32_t number, const struct fault *fault) {
    (void)context, (void)number;
    fail_msg("%s", fault->detail);
}

static void ignore(void *context) {
    (void)context;
}

/* Returns how many bytes the connection took. */
static size_t fill(struct connection *connection) {
    size_t total = 0;
    for (size_t sent = sizeof piece; sent == sizeof piece; total += sent) {
        sent = connection_send(connection, (struct span){piece, sizeof piece});
    }
    return total;
}

static void drain(int peer, size_t length) {
    while (length > 0) {
        const ssize_t count = read(peer, piece, length < sizeof piece ? length : sizeof piece);
        assert_true(count > 0);
        length -= (size_t)count;
    }
}

/* Returns the other end. The socket's file is gone by then. */
static int connect_to_self(struct connection *connection, struct address *address) {
    char directory[] = "/tmp/redlock-test-XXXXXX";
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    assert_non_null(mkdtemp(directory));
    (void)snprintf(path.sun_path, sizeof path.sun_path, "%s/socket", directory);
    const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&path, sizeof path), 0);
    assert_int_equal(listen(listener, 1), 0);

    *address = (struct address){.is_path = true};
    memcpy(address->place.host, path.sun_path, sizeof path.sun_path);
    connection_open(connection, address);
    while (connection->state != CONNECTION_OPEN) {
        uv_run(connection->network->loop, UV_RUN_ONCE);
    }
    const int peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    assert_int_equal(close(listener) | unlink(path.sun_path) | rmdir(directory), 0);
    return peer;
}

TEST(sends_go_on_without_the_loop_once_the_peer_has_really_read) {
    static const struct network_listener listener = {
        .connected = on_connected, .failed = on_failed, .writable = ignore, .unused = ignore};
    uv_loop_t loop;
    assert_int_equal(uv_loop_init(&loop), 0);
    struct network network = {.loop = &loop, .listener = &listener, .step_timeout_ms = 60000};
    struct resolver resolver = {0};
    struct connection connection;
    struct address address;
    resolver_init(&resolver, &loop, NULL);
    connection_init(&connection, &network, &resolver, 0);
    const int peer = connect_to_self(&connection, &address);
    const size_t capacity = fill(&connection);

    /* The socket would take more now, as that of a frozen server does at times. */
    drain(peer, capacity / 8);
    connection_catch_up(&connection);
    assert_int_equal(fill(&connection), 0);

    drain(peer, capacity - capacity / 8);
    assert_int_equal(fill(&connection), 0);
    connection_catch_up(&connection);
    assert_true(fill(&connection) > 0);

    connection_destroy(&connection);
    resolver_close(&resolver, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    assert_int_equal(close(peer), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_go_on_without_the_loop_once_the_peer_has_really_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
