#include "sandbox/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/exits.h"
#include "client/calls.h"
#include "client/initialising.h"
#include "job/family.h"
#include "job/keeper.h"
#include "sandbox/servers.h"

/* Servers that start all at once can keep a small machine busy. */
enum { INIT_TIMEOUT_MS = 30000 };

/* Returns false without memory. */
static bool export_nodes(const struct servers *servers) {
    /* These were meant for other nodes. */
    static const char *const dropped[] = {"REDLOCK_USER", "REDLOCK_PASSWORD",
                                          "REDLOCK_PASSWORD_FILE", "REDLOCK_RESTART_GUARD"};
    for (size_t i = 0; i < sizeof dropped / sizeof dropped[0]; i++) {
        unsetenv(dropped[i]);
    }
    char nodes[REDLOCK_NODES_MAX * (sizeof ",unix://" + sizeof(struct server_file))] = "";
    char pids[REDLOCK_NODES_MAX * sizeof " 2147483647"] = "";
    for (uint32_t index = 0; index < servers->count; index++) {
        (void)sprintf(strchr(nodes, '\0'), "%sunix://%s", index > 0 ? "," : "",
                      server_socket(servers, index).path);
        (void)sprintf(strchr(pids, '\0'), "%s%d", index > 0 ? " " : "", servers->pids[index]);
    }
    return setenv("REDLOCK_NODES", nodes, 1) == 0 && setenv("REDLOCK_SANDBOX_PIDS", pids, 1) == 0;
}

/* With no prefix, so that they are ready for every prefix. */
static int make_ready(const struct settings *settings) {
    redlock_client_options options = settings->client;
    options.nodes = getenv("REDLOCK_NODES");
    options.timeout_ms = options.timeout_ms != 0 ? options.timeout_ms : INIT_TIMEOUT_MS;
    redlock_client *client = open_client(&options);
    const redlock_status result = initialise_nodes(client, REDLOCK_INIT_AT_ONCE);
    close_client(client);
    return result == REDLOCK_OK ? EX_OK : EX_UNAVAILABLE;
}

/* Passes signals on until the command is over, and returns its exit status. */
static int follow(int keeper, struct signals *signals) {
    struct order order = {.terminate_ms = INT64_MAX, .kill_ms = INT64_MAX};
    struct outcome outcome = {0};
    send(keeper, &order, sizeof order, MSG_NOSIGNAL);
    while (!outcome.is_over) {
        struct pollfd sources[] = {{keeper, POLLIN, 0}, {signals->descriptor, POLLIN, 0}};
        poll(sources, 2, -1);
        order.signal = signals_read(signals);
        if (order.signal.number != 0) {
            send(keeper, &order, sizeof order, MSG_DONTWAIT | MSG_NOSIGNAL);
        }
        if (sources[0].revents != 0 &&
            recv(keeper, &outcome, sizeof outcome, 0) != sizeof outcome) {
            kill_descendants();
            say("the process that kept the command was killed");
            return EXIT_SIGNALLED + SIGKILL;
        }
    }
    if (outcome.resists) {
        say("a process of the command could not be stopped, as when it has become another user");
    }
    return outcome.exit_status;
}

static int run_command(const struct settings *settings, struct signals *signals) {
    pid_t keeper_pid = 0;
    const int keeper =
        signals_take_over(signals) ? keeper_start(settings, &signals->before, &keeper_pid) : -1;
    if (keeper < 0) {
        say("cannot prepare for the command: %s", strerror(errno));
        return EX_OSERR;
    }
    const int exit_status = follow(keeper, signals);
    close(keeper);
    waitpid(keeper_pid, NULL, 0);
    return exit_status;
}

int sandbox(const struct settings *settings) {
    struct servers servers = {.count = settings->server_count};
    struct signals signals = {0};
    int exit_status = servers_start(&servers);
    if (exit_status != EX_OK) {
        return exit_status;
    }
    exit_status = export_nodes(&servers) ? make_ready(settings) : EX_OSERR;
    if (exit_status == EX_OK) {
        exit_status = run_command(settings, &signals);
    }
    servers_stop(&servers);
    return signals_end_like(&signals, exit_status);
}
