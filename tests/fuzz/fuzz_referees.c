/* A finder whose referees say whatever the input does.
 *
 * The input's first byte picks Sentinel or Cluster, and the rest is cut at each "|". A piece's
 * first byte picks the referee that says the rest, or lets time pass. */
#include <assert.h>
#include <string.h>

#include "base/units.h"
#include "client/finder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { REFEREES = SEEDS_MAX + PRIMARIES_MAX };

static int64_t clock_ns;
static enum { CLOSED, CONNECTING, OPEN } connections[REFEREES];

static int64_t now_ns(const void *host) {
    (void)host;
    return clock_ns;
}

static void do_nothing(void *host) {
    (void)host;
}

static void connect_one(void *host, uint32_t connection, const struct address *address) {
    (void)host;
    assert(address->place.host[0] != '\0' && address->place.port != 0);
    connections[connection / CONNECTIONS_PER_NODE] = CONNECTING;
}

static void disconnect_one(void *host, uint32_t connection, bool discards) {
    (void)host, (void)discards;
    connections[connection / CONNECTIONS_PER_NODE] = CLOSED;
}

static size_t send_all(void *host, uint32_t connection, struct span bytes) {
    (void)host, (void)connection;
    return bytes.length;
}

static const struct host_ops ops = {now_ns,         NULL,     do_nothing, connect_one,
                                    disconnect_one, send_all, do_nothing};

static void assert_printable(const char *text) {
    for (; *text != '\0'; text++) {
        assert(*text >= ' ' && *text <= '~');
    }
}

static void receive(struct finder *finder, uint32_t referee, struct span bytes) {
    if (connections[referee] == OPEN && bytes.length > 0) {
        finder_received(finder, referee * CONNECTIONS_PER_NODE, bytes);
    }
}

/* The fuzzer would take long to find a good start, so it is given one unless it says "h". */
static void hear(struct finder *finder, bool is_cluster, uint8_t choice, struct span bytes) {
    static const char sentinel[] = "*2\r\n+mode\r\n+sentinel\r\n*2\r\n+p\r\n+1\r\n+id\r\n";
    static const char cluster[] = "*2\r\n+mode\r\n+cluster\r\n:0\r\n:0\r\n:0\r\n";
    const uint32_t referee = choice % 4;
    if (connections[referee] == CONNECTING) {
        connections[referee] = OPEN;
        finder_connected(finder, referee * CONNECTIONS_PER_NODE);
        if (choice != 'h') {
            receive(finder, referee, span_of(is_cluster ? cluster : sentinel));
        }
    }
    /* A table of nodes is one string, whose length the fuzzer would seldom get right. */
    if (choice >= '0' && choice <= '3') {
        char header[32];
        struct text text = TEXT_IN(header);
        text_add(&text, "$%zu\r\n", bytes.length);
        receive(finder, referee, span_of(header));
        receive(finder, referee, bytes);
        bytes = SPAN("\r\n");
    }
    receive(finder, referee, bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct address_list list;
    const bool is_cluster = size > 0 && data[0] % 2 == 1;
    address_list_parse(&list, is_cluster ? "redis+cluster://a" : "redis+sentinel://a/g", NULL, NULL,
                       NULL);
    const struct address *address = list.addresses;
    const struct host host = {.ops = &ops};
    uint64_t jitter = 1;
    struct finder *finder = finder_create(&(struct finder_setup){
        .host = &host,
        .address = address,
        .question = {address->setup, "g", list.count, {0, 5461, 16383}, {"a", "b", "c"}},
        .timeout_ns = NS_PER_S,
        .jitter = &jitter});
    clock_ns = NS_PER_S;
    for (size_t at = 1; at < size;) {
        const uint8_t choice = data[at++];
        const uint8_t *bar = memchr(data + at, '|', size - at);
        const struct span piece = {(const char *)data + at,
                                   bar != NULL ? (size_t)(bar - data) - at : size - at};
        clock_ns += choice == 't' ? NS_PER_S : choice == 'T' ? 70 * NS_PER_S : 0;
        finder_watch(finder, clock_ns);
        finder_run(finder, false, clock_ns);
        hear(finder, is_cluster, choice, piece);
        finder_run(finder, false, clock_ns);
        for (uint32_t vote = 0; vote < list.count; vote++) {
            const struct primary *primary = finder_primary(finder, vote);
            assert(primary->confirmed_ns < 0 || primary->server.place.port != 0);
            assert_printable(primary->label);
            assert_printable(primary->agreed_by);
            assert_printable(primary->fault.detail);
        }
        at += piece.length + 1;
    }
    finder_shut(finder);
    finder_destroy(finder);
    address_list_destroy(&list);
    return 0;
}
