/* Takes a few locks, and prints the client's metrics in Prometheus's text format. It also logs
 * each lock as it ends, on standard error.
 *
 * usage: metrics NODES
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <redlock/blocking.h>

/* Names and owners may be anyone's text. */
static void log_text(const char *field, const char *bytes, size_t length) {
    (void)fprintf(stderr, "%s=\"", field);
    for (size_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)bytes[i];
        (void)fprintf(stderr, isprint(byte) && byte != '"' && byte != '\\' ? "%c" : "\\x%02x",
                      byte);
    }
    (void)fprintf(stderr, "\" ");
}

/* This runs on the client's thread, so it must be quick. */
static void on_ending(const redlock_ending *ending, void *data) {
    (void)data;
    log_text("lock", ending->name, ending->name_length);
    log_text("owner", ending->owner, strlen(ending->owner));
    (void)fprintf(stderr,
                  "fence=%" PRIu64 " wait_us=%" PRIu64 " hold_us=%" PRIu64
                  " outcome=%s status=\"%s\"\n",
                  ending->fence, ending->wait_us, ending->hold_us,
                  redlock_outcome_name(ending->outcome), redlock_status_name(ending->status));
}

static void print_heading(const char *name, const char *type, const char *help) {
    printf("# HELP redlock_%s %s\n# TYPE redlock_%s %s\n", name, help, name, type);
}

static void print_number(const char *name, const char *type, const char *help, uint64_t number) {
    print_heading(name, type, help);
    printf("redlock_%s %" PRIu64 "\n", name, number);
}

/* `labels` is "" or ends with a comma. */
static void print_buckets(const char *name, const char *labels,
                          const redlock_histogram *histogram) {
    for (size_t i = 0; i < REDLOCK_HISTOGRAM_BUCKETS; i++) {
        printf("redlock_%s_bucket{%sle=\"%g\"} %" PRIu64 "\n", name, labels,
               (double)histogram->buckets[i].bound_us / 1e6, histogram->buckets[i].count);
    }
    printf("redlock_%s_bucket{%sle=\"+Inf\"} %" PRIu64 "\n", name, labels, histogram->count);
    printf("redlock_%s_sum{%s} %.6f\n", name, labels, (double)histogram->sum_us / 1e6);
    printf("redlock_%s_count{%s} %" PRIu64 "\n", name, labels, histogram->count);
}

static void print_histogram(const char *name, const char *help,
                            const redlock_histogram *histogram) {
    print_heading(name, "histogram", help);
    print_buckets(name, "", histogram);
}

static redlock_status print_metrics(redlock_blocking *client, redlock_error *error) {
    redlock_stats stats = {.size = sizeof stats};
    redlock_status status = redlock_blocking_stats(client, &stats, error);
    print_number("usable_nodes", "gauge", "Nodes that answer.", stats.usable_nodes);
    print_number("live_locks", "gauge", "Locks that are held or awaited.", stats.live_locks);
    print_number("acquired_total", "counter", "Locks that were granted.", stats.acquired);
    print_number("busy_total", "counter", "Acquires that found the name taken.", stats.failed_busy);
    print_number("no_quorum_total", "counter", "Acquires that lacked nodes.",
                 stats.failed_no_quorum);
    print_number("at_risk_total", "counter", "Times that a lock came near its end.", stats.at_risk);
    print_number("lost_total", "counter", "Locks that were lost.", stats.lost);
    print_histogram("acquire_seconds", "From the call to the grant.", &stats.acquire_time);
    print_histogram("wait_seconds", "Of calls that had to wait.", &stats.wait_time);
    print_histogram("hold_seconds", "From the grant to the release or the loss.", &stats.hold_time);

    print_heading("round_trip_seconds", "histogram", "Of each node's pings.");
    for (uint32_t node = 0; node < stats.nodes && status == REDLOCK_OK; node++) {
        redlock_node_stats each = {.size = sizeof each};
        char labels[32];
        status = redlock_blocking_node_stats(client, node, &each, NULL, 0, error);
        (void)snprintf(labels, sizeof labels, "node=\"%" PRIu32 "\",", node);
        print_buckets("round_trip_seconds", labels, &each.round_trip_time);
    }
    return status;
}

int main(int argc, char **argv) {
    redlock_blocking *client = NULL;
    redlock_error error;
    redlock_status status = redlock_blocking_open(
        REDLOCK_CLIENT_OPTIONS(.nodes = argc > 1 ? argv[1] : "", .owner = "the example",
                               .on_ending = on_ending),
        &client, &error);
    for (int i = 0; i < 10 && status == REDLOCK_OK; i++) {
        redlock_blocking_lock *lock = NULL;
        status = redlock_blocking_acquire(
            client, "measured", REDLOCK_OPTIONS(.ttl_ms = 2000, .wait_ms = 10000, .fence = true),
            &lock, &error);
        status = status == REDLOCK_OK ? redlock_blocking_release(lock, &error) : status;
    }
    status = status == REDLOCK_OK ? print_metrics(client, &error) : status;
    if (status != REDLOCK_OK) {
        (void)fprintf(stderr, "%s\n", error.message);
    }
    redlock_blocking_free(client);
    return status == REDLOCK_OK ? 0 : 1;
}
