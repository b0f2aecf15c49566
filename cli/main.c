#include <fcntl.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "cli.h"

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("redlock: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
}

int exit_status_of(redlock_status status) {
    switch (status) {
    case REDLOCK_OK:
        return EX_OK;
    case REDLOCK_BUSY:
        return EXIT_BUSY;
    case REDLOCK_BAD_ARGUMENT:
        return EX_USAGE;
    case REDLOCK_NO_MEMORY:
        return EX_OSERR;
    default:
        return EX_UNAVAILABLE;
    }
}

static bool prints_json;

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

int main(int argc, char **argv) {
    /* A socket must not take the number of a closed standard stream, and get our messages. These
     * close on exec, so a command finds the streams as we did. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd) {
            return EX_OSERR;
        }
    }
    struct settings settings;
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    settings_read(&settings, argc, argv);
    prints_json = settings.json;
    const int exit_status = settings.action(&settings);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write the output");
        return EX_IOERR;
    }
    return exit_status;
}
