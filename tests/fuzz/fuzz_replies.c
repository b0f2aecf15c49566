/* A whole client, whose one node says whatever the input does.
 *
 * The input is cut at each "|". A piece's first byte picks what the client does and which
 * connection hears the rest. */
#include <assert.h>
#include <string.h>

#include "api/options.h"
#include "base/units.h"
#include "client/client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { LOCKS = 8 };

static int64_t clock_ns;
static redlock_lock *locks[LOCKS];
static uint32_t surveys;
static enum { CLOSED, CONNECTING, OPEN } connections[CONNECTIONS_PER_NODE];

static int64_t now_ns(const void *host) {
    (void)host;
    return clock_ns;
}

static uint64_t wall_us(const void *host) {
    return (uint64_t)now_ns(host);
}

static void do_nothing(void *host) {
    (void)host;
}

static void connect_one(void *host, uint32_t connection, const struct address *address) {
    (void)host, (void)address;
    connections[connection] = CONNECTING;
}

static void disconnect_one(void *host, uint32_t connection, bool discards) {
    (void)host, (void)discards;
    connections[connection] = CLOSED;
}

static size_t send_all(void *host, uint32_t connection, struct span bytes) {
    (void)host, (void)connection;
    return bytes.length;
}

static const struct host_ops ops = {now_ns,         wall_us,  do_nothing, connect_one,
                                    disconnect_one, send_all, do_nothing};

static void on_log(redlock_log_level level, const char *line, void *data) {
    (void)level, (void)data;
    for (; *line != '\0'; line++) {
        assert(*line >= ' ' && *line <= '~');
    }
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    (void)event;
    on_log(REDLOCK_LOG_INFO, redlock_describe(lock), data);
    assert(redlock_fence(lock) <= INT64_MAX);
}

static void on_finding(const redlock_finding *finding, redlock_status status, void *data) {
    (void)status, (void)data;
    surveys -= finding == NULL;
    assert(finding == NULL ||
           (finding->state <= REDLOCK_KEY_UNKNOWN && finding->name_length <= REPLY_TEXT_MAX));
}

static void on_advice(const redlock_advice *advice, redlock_status status, void *data) {
    (void)status;
    surveys -= advice == NULL;
    on_log(REDLOCK_LOG_INFO, advice != NULL ? advice->line : "", data);
}

static void on_summary(const redlock_summary *summary, redlock_status status, void *data) {
    (void)status, (void)data;
    surveys -= summary == NULL;
    assert(summary == NULL ||
           (summary->verdict <= REDLOCK_VERDICT_NO_QUORUM && summary->change_id != 0 &&
            strlen(summary->owner) <= REDLOCK_OWNER_MAX));
}

static void settle(redlock_client *client) {
    while (client_turn(client).at_once) {
    }
}

static void act(redlock_client *client, uint8_t choice) {
    redlock_lock **lock = &locks[choice % LOCKS];
    if (choice == 'i') {
        surveys += redlock_inspect(client, "k", 0, on_finding, NULL) == REDLOCK_OK;
    } else if (choice == 's') {
        surveys += redlock_sweep(client, "k*", 0, on_finding, NULL) == REDLOCK_OK;
    } else if (choice == 'c') {
        surveys +=
            redlock_copy_marks(client, REDLOCK_FORGET_NODE_LISTS, on_finding, NULL) == REDLOCK_OK;
    } else if (choice == 'a') {
        surveys += redlock_audit(client, on_advice, NULL) == REDLOCK_OK;
    } else if (choice == 'l') {
        surveys += redlock_list(client, NULL, on_summary, NULL) == REDLOCK_OK;
    } else if (choice == 'w') {
        surveys += redlock_watch_holder(client, "k", 0, on_summary, NULL, NULL) == REDLOCK_OK;
    } else if (choice == 'b' || choice == 'f') {
        surveys += redlock_break(client, "k", REDLOCK_BREAK_OPTIONS(.force = choice == 'f'),
                                 on_summary, NULL) == REDLOCK_OK;
    } else if (choice == 't') {
        clock_ns += 400 * NS_PER_MS;
    } else if (choice >= '0' && choice < '0' + LOCKS && *lock == NULL) {
        redlock_acquire_all(
            client, (const char *[]){"k", "j"}, choice == '7' ? 2 : 1,
            REDLOCK_OPTIONS(.ttl_ms = 1000, .renew = true, .fence = (choice & 1) != 0,
                            .wait_ms = (choice & 2) != 0 ? REDLOCK_FOREVER : 0,
                            .shared = choice == '4', .owner = choice == '5' ? "us" : NULL,
                            .slots = choice == '6' ? 3 : 0),
            on_event, NULL, lock);
    } else if (choice >= '0' && choice < '0' + LOCKS) {
        redlock_release(*lock, NULL, NULL);
        *lock = NULL;
    }
}

/* The fuzzer would take long to find a good handshake, so it is given one unless it says "h". */
static void hear(redlock_client *client, uint8_t choice, struct span bytes) {
    const uint32_t connection = choice == 'o';
    if (connections[connection] == CONNECTING) {
        connections[connection] = OPEN;
        client_connected(client, connection);
        if (choice != 'h') {
            client_received(
                client, connection,
                span_of(
                    choice == 'o'
                        ? "+OK\r\n*3\r\n$9\r\nsubscribe\r\n$0\r\n\r\n:1\r\n"
                        : "*4\r\n+mode\r\n+standalone\r\n+role\r\n+master\r\n"
                          "+OK\r\n+PONG\r\n*2\r\n+\r\n:0\r\n*6\r\n:0\r\n:0\r\n+\r\n+\r\n+\r\n:0\r\n"
                          "$22\r\n\nuptime_in_seconds:999\r\n$0\r\n\r\n*0\r\n"));
        }
        settle(client);
    }
    if (connections[connection] == OPEN && bytes.length > 0) {
        client_received(client, connection, bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    redlock_client_options options;
    struct address_list addresses;
    clock_ns = NS_PER_S;
    options_read_client(&options, &addresses,
                        REDLOCK_CLIENT_OPTIONS(.nodes = "n", .prefix = "p", .on_log = on_log,
                                               .restart_guard_off = true),
                        NULL);
    redlock_client *client = client_create(&options, &addresses, &(struct host){.ops = &ops});
    for (size_t at = 0; at < size;) {
        const uint8_t choice = data[at++];
        const uint8_t *bar = memchr(data + at, '|', size - at);
        const struct span piece = {(const char *)data + at,
                                   bar != NULL ? (size_t)(bar - data) - at : size - at};
        act(client, choice);
        settle(client);
        hear(client, choice, piece);
        settle(client);
        at += piece.length + 1;
    }

    redlock_client_close(client, NULL, NULL);
    while (!client_turn(client).never) {
        clock_ns += NS_PER_S;
    }
    assert(surveys == 0);
    for (size_t i = 0; i < LOCKS; i++) {
        if (locks[i] != NULL) {
            redlock_release(locks[i], NULL, NULL);
            locks[i] = NULL;
        }
    }
    client_finish(client);
    return 0;
}
