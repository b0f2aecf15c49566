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

enum { LOCKS = 4 };

static int64_t clock_ns;
static redlock_lock *locks[LOCKS];
static uint32_t surveys;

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

static void leave_link(void *host, struct link *link) {
    (void)host, (void)link;
}

static size_t send_all(void *host, struct link *link, struct span bytes) {
    (void)host, (void)link;
    return bytes.length;
}

static const struct host_ops ops = {now_ns,     wall_us,  do_nothing, leave_link,
                                    leave_link, send_all, do_nothing};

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

static void settle(redlock_client *client) {
    while (client_turn(client)) {
    }
}

static void act(redlock_client *client, uint8_t choice) {
    redlock_lock **lock = &locks[choice % LOCKS];
    if (choice == 'i') {
        surveys += redlock_inspect(client, "k", 0, on_finding, NULL) == REDLOCK_OK;
    } else if (choice == 's') {
        surveys += redlock_sweep(client, "k*", 0, on_finding, NULL) == REDLOCK_OK;
    } else if (choice == 't') {
        clock_ns += 400 * NS_PER_MS;
    } else if (choice >= '0' && choice < '0' + LOCKS && *lock == NULL) {
        redlock_acquire(client, "k",
                        REDLOCK_OPTIONS(.ttl_ms = 1000, .renew = true, .fence = (choice & 1) != 0,
                                        .wait_ms = (choice & 2) != 0 ? REDLOCK_FOREVER : 0),
                        on_event, NULL, lock);
    } else if (choice >= '0' && choice < '0' + LOCKS) {
        redlock_release(*lock, NULL, NULL);
        *lock = NULL;
    }
}

/* The fuzzer would take long to find a good handshake, so it is given one unless it says "h". */
static void hear(struct link *link, uint8_t choice, struct span bytes) {
    if (link->state == LINK_CONNECTING) {
        link_connected(link);
        if (choice != 'h') {
            link_received(link, span_of(link->subscriber
                                            ? "+OK\r\n*3\r\n$9\r\nsubscribe\r\n$0\r\n\r\n:1\r\n"
                                            : "*4\r\n+mode\r\n+standalone\r\n+role\r\n+master\r\n"
                                              "+OK\r\n$0\r\n\r\n$0\r\n\r\n+PONG\r\n$0\r\n\r\n"));
        }
        settle(link->client);
    }
    if (link->session != NULL && bytes.length > 0) {
        link_received(link, bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    redlock_client_options options;
    redlock_client *client = NULL;
    clock_ns = NS_PER_S;
    options_read_client(&options,
                        REDLOCK_CLIENT_OPTIONS(.nodes = "n", .prefix = "p", .on_log = on_log,
                                               .restart_guard_off = true),
                        NULL);
    client_create(&options, &ops, NULL, &(struct client_random){0}, &client, NULL);
    for (size_t at = 0; at < size;) {
        const uint8_t choice = data[at++];
        const uint8_t *bar = memchr(data + at, '|', size - at);
        const struct span piece = {(const char *)data + at,
                                   bar != NULL ? (size_t)(bar - data) - at : size - at};
        act(client, choice);
        settle(client);
        hear(choice == 'o' ? &client->members[0].offers : &client->members[0].commands, choice,
             piece);
        settle(client);
        at += piece.length + 1;
    }

    redlock_client_close(client, NULL, NULL);
    for (; client->state != CLIENT_CLOSED; clock_ns += NS_PER_S) {
        client_turn(client);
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
