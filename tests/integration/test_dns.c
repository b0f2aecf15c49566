/* Name lookups, through a stand-in for the C library's resolver. */
#include <dlfcn.h>

#include "support/harness.h"

/* What "node.test" resolves to: loopback, once for each port that is not 0. */
static _Atomic uint16_t ports[2];
static atomic_bool stalls;
static atomic_int lookups;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (strcmp(name, "node.test") != 0) {
        return real(name, service, hints, found);
    }
    lookups++;
    while (stalls) {
        sleep_ms(1);
    }
    int status = EAI_NONAME;
    for (size_t i = 0; i < 2 && ports[i] != 0; i++) {
        char port[8];
        (void)snprintf(port, sizeof port, "%u", ports[i]);
        status = real("127.0.0.1", port, hints, found);
        found = &(*found)->ai_next;
    }
    return status;
}

static void resolve_to(uint16_t first, uint16_t second) {
    ports[0] = first;
    ports[1] = second;
}

TEST(localhost_resolves) {
    start_nodes(1);
    HOLD(OPEN(.nodes = format("localhost:%u", nodes[0].port)), "k", LONG_TTL);
}

TEST(a_stalled_and_then_failing_lookup_holds_nothing_up) {
    start_nodes(3);
    resolve_to(0, 0);
    stalls = true;
    lookups = 0;
    redlock_client *client =
        OPEN(.nodes = format("%s %s node.test", nodes[0].address, nodes[1].address),
             .timeout_ms = 1000);
    assert_status(release(HOLD(client, "k", LONG_TTL, .wait_ms = REDLOCK_FOREVER)), REDLOCK_OK);
    WAIT_FOR(node_of(client, 2).errors >= 2);
    assert_contains(node_of(client, 2).detail, "takes too long");
    assert_int_equal(lookups, 1);
    stalls = false;
    WAIT_FOR(strstr(node_of(client, 2).detail, "cannot look up") != NULL);
    resolve_to(nodes[2].port, 0);
    connected(client);
}

TEST(every_address_is_tried_and_a_move_is_followed) {
    start_nodes(3);
    server_kill(&nodes[0]);
    resolve_to(nodes[0].port, nodes[1].port);
    redlock_client *client = OPEN(.nodes = "node.test");
    HOLD(client, "first", LONG_TTL);
    resolve_to(nodes[2].port, 0);
    server_kill(&nodes[1]);
    HOLD(client, "second", LONG_TTL, .wait_ms = REDLOCK_FOREVER);
    assert_int_equal(server_number(&nodes[2], "EXISTS second"), 1);
}

TEST(a_mute_address_does_not_hide_the_next) {
    start_nodes(2);
    freeze_child(nodes[0].pid);
    resolve_to(nodes[0].port, nodes[1].port);
    HOLD(OPEN(.nodes = "node.test", .timeout_ms = 300), "k", LONG_TTL, .wait_ms = REDLOCK_FOREVER);
}

TEST(the_last_good_address_outlives_the_resolver) {
    start_nodes(1);
    resolve_to(nodes[0].port, 0);
    redlock_client *client = connected(OPEN(.nodes = "node.test"));
    resolve_to(0, 0);
    restart_node(0);
    WAIT_FOR(node_of(client, 0).reconnects == 1);
}

static bool closed;

static void note_closed(void *data) {
    (void)data;
    closed = true;
}

TEST(close_waits_for_a_running_lookup) {
    redlock_client *client = NULL;
    resolve_to(0, 0);
    stalls = true;
    lookups = 0;
    redlock_client_open(&loop, REDLOCK_CLIENT_OPTIONS(.nodes = "node.test"), &client, NULL);
    WAIT_FOR(lookups == 1);
    redlock_client_close(client, note_closed, NULL);
    for (int turns = 0; turns < 10; turns++) {
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    assert_false(closed);
    stalls = false;
    WAIT_FOR(closed);
}

TEST(another_server_behind_one_name_starts_the_guard_again) {
    start_nodes(2);
    resolve_to(nodes[0].port, 0);
    redlock_client *client = connected(open_client(REDLOCK_CLIENT_OPTIONS(.nodes = "node.test")));
    WAIT_FOR(server_info(&nodes[1], "server", "uptime_in_seconds:") >= 4);
    resolve_to(nodes[1].port, 0);
    server_kill(&nodes[0]);
    WAIT_FOR(node_of(client, 0).reconnects == 1);
    EXPECT_FAILURE(client, "k", REDLOCK_RESTARTED, .ttl_ms = 2500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IT(localhost_resolves),
        IT(a_stalled_and_then_failing_lookup_holds_nothing_up),
        IT(every_address_is_tried_and_a_move_is_followed),
        IT(a_mute_address_does_not_hide_the_next),
        IT(the_last_good_address_outlives_the_resolver),
        IT(close_waits_for_a_running_lookup),
        IT(another_server_behind_one_name_starts_the_guard_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
