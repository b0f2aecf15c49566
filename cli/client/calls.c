#include "client/calls.h"

#include <string.h>
#include <uv.h>

#include "base/exits.h"
#include "base/print.h"

static bool prints_json;

void report_errors_as_json(void) {
    prints_json = true;
}

static _Noreturn void give_up(redlock_status status, const char *message) {
    if (prints_json) {
        print_json("{\"error\":", message);
        puts("}");
    }
    say("%s", message);
    exit(exit_status_of(status));
}

redlock_client *open_client(const redlock_client_options *options) {
    redlock_client *client = NULL;
    redlock_error error;
    const redlock_status status = redlock_client_open(uv_default_loop(), options, &client, &error);
    if (status != REDLOCK_OK) {
        give_up(status, error.message);
    }
    return client;
}

void check_call(redlock_client *client, redlock_status started) {
    if (started != REDLOCK_OK) {
        give_up(started, redlock_client_error(client));
    }
}

static redlock_status latest_result;

redlock_status await_call(redlock_client *client, redlock_status started) {
    check_call(client, started);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return latest_result;
}

void end_call(redlock_status result) {
    latest_result = result;
    uv_stop(uv_default_loop());
}

void close_client(redlock_client *client) {
    redlock_client_close(client, NULL, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

uint32_t node_count(redlock_client *client) {
    redlock_stats stats = {.size = sizeof stats};
    redlock_client_stats(client, &stats);
    return stats.nodes;
}

redlock_node_stats node_stats(redlock_client *client, uint32_t node) {
    redlock_node_stats stats = {.size = sizeof stats};
    redlock_client_node_stats(client, node, &stats);
    return stats;
}

void explain_outage(redlock_client *client) {
    (void)fflush(stdout);
    for (uint32_t node = 0; node < node_count(client); node++) {
        const redlock_node_stats stats = node_stats(client, node);
        if (stats.state != REDLOCK_NODE_OK) {
            say("%s: %s: %s", stats.address, redlock_cause_name(stats.state), stats.detail);
        }
    }
}

int address_width(redlock_client *client) {
    size_t width = strlen("NODE");
    for (uint32_t node = 0; node < node_count(client); node++) {
        const size_t length = strlen(node_stats(client, node).address);
        width = length > width ? length : width;
    }
    return (int)width;
}
