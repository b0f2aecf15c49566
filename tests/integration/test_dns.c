/* Name lookups, through a stand-in for the C library's resolver. */
#include <dlfcn.h>

#include "support/harness.h"

/* What "node.test", and any name under it, resolves to: loopback, once for each port that is not 0.
 */
static _Atomic uint16_t ports[2];
static atomic_bool stalls;
static atomic_int lookups;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (strstr(name, "node.test") == NULL) {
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

/* The node would not be waited for, though it may be the only one that shows a lock. */
TEST(a_stalled_loop_does_not_time_a_lookup_out) {
    start_nodes(1);
    resolve_to(nodes[0].port, 0);
    stalls = true;
    redlock_client *client = OPEN(.nodes = "node.test", .timeout_ms = 100);
    uv_run(&loop, UV_RUN_NOWAIT);
    sleep_ms(300); /* the stall */
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(node_of(client, 0).errors, 0);
    WAIT_FOR(strstr(node_of(client, 0).detail, "takes too long") != NULL);
    stalls = false;
}

TEST(every_address_is_tried_and_a_move_is_followed) {
    start_nodes(3);
    server_kill(&nodes[0]);
    resolve_to(nodes[0].port, nodes[1].port);
    redlock_client *client = OPEN(.nodes = "node.test");
    HOLD(client, "first", LONG_TTL);
    resolve_to(nodes[2].port, 0);
    server_kill(&nodes[1]);
    HOLD(client, "second", .ttl_ms = 3000, .wait_ms = REDLOCK_FOREVER);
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

TEST(another_server_behind_one_name_starts_the_guard_again) {
    start_nodes(2);
    resolve_to(nodes[0].port, 0);
    redlock_client *client = connected(OPEN(.nodes = "node.test"));
    WAIT_FOR(server_info(&nodes[1], "server", "uptime_in_seconds:") >= 4);
    resolve_to(nodes[1].port, 0);
    server_kill(&nodes[0]);
    WAIT_FOR(node_of(client, 0).reconnects == 1);
    EXPECT_FAILURE(client, "k", REDLOCK_RESTARTED, .ttl_ms = 2500);
}

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *found) {
    uv_freeaddrinfo(found);
    *(bool *)request->data = status == 0;
}

TEST(lookups_that_hang_hurt_no_other_node_nor_the_host_nor_a_close) {
    start_nodes(3);
    stalls = true;
    lookups = 0;
    redlock_client *client =
        OPEN_UNGUARDED(.nodes =
                           format("a.node.test b.node.test localhost:%u localhost:%u localhost:%u",
                                  nodes[0].port, nodes[1].port, nodes[2].port));
    WAIT_FOR(lookups == 2);
    for (uint32_t i = 0; i < 3; i++) {
        WAIT_FOR(node_of(client, 2 + i).state == REDLOCK_NODE_OK);
        restart_node(i);
        WAIT_FOR(node_of(client, 2 + i).reconnects == 1);
    }
    HOLD(client, "k", LONG_TTL);
    static bool resolved;
    uv_getaddrinfo_t request = {.data = &resolved};
    uv_getaddrinfo(&loop, &request, on_resolved, "localhost", NULL, NULL);
    WAIT_FOR(resolved);
    close_client(client);
    stalls = false;
}

TEST(the_last_good_address_is_tried_while_a_lookup_hangs) {
    start_nodes(1);
    resolve_to(nodes[0].port, 0);
    redlock_client *client = connected(OPEN(.nodes = "node.test", .timeout_ms = 4000));
    stalls = true;
    restart_node(0);
    WAIT_FOR(node_of(client, 0).reconnects == 1);
    stalls = false;
}

static int exit_during_a_lookup(uint32_t unused) {
    (void)unused;
    redlock_blocking *client = NULL;
    redlock_blocking_open(REDLOCK_CLIENT_OPTIONS(.nodes = "node.test"), &client, NULL);
    while (lookups == 0) {
        sleep_ms(1);
    }
    redlock_blocking_free(client);
    exit(0);
}

TEST(a_lookup_that_hangs_does_not_hold_up_exit) {
    stalls = true;
    lookups = 0;
    assert_int_equal(await_child(start_child(exit_during_a_lookup, 0)), 0);
    stalls = false;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        /* First: once a test has used libuv's pool, libuv aborts at a forked child's exit. */
        IT(a_lookup_that_hangs_does_not_hold_up_exit),
        IT(localhost_resolves),
        IT(a_stalled_and_then_failing_lookup_holds_nothing_up),
        IT(a_stalled_loop_does_not_time_a_lookup_out),
        IT(every_address_is_tried_and_a_move_is_followed),
        IT(a_mute_address_does_not_hide_the_next),
        IT(the_last_good_address_outlives_the_resolver),
        IT(another_server_behind_one_name_starts_the_guard_again),
        IT(lookups_that_hang_hurt_no_other_node_nor_the_host_nor_a_close),
        IT(the_last_good_address_is_tried_while_a_lookup_hangs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
