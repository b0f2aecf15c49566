/* Cycles on PostgreSQL's advisory locks, with prepared statements. Cycles that share a connection
 * are pipelined, with one write for each turn of the loop.
 *
 * usage: postgresql IN_FLIGHT MILLISECONDS CONNECTIONS CONNINFO */
#include "../cycles.h"

/* libpq is optional, and clang-tidy reads this file even where it is not built. */
#if __has_include(<libpq-fe.h>)
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

enum { IN_FLIGHT_MAX = 256 };

struct cycle {
    struct slot *slot;
    struct connection *connection;
    void (*on_answer)(struct slot *slot);
    char key[12];
};

struct connection {
    PGconn *server;
    uv_poll_t readable;
    struct cycle *queue[IN_FLIGHT_MAX];
    uint64_t asked, flushed, answered;
};

static struct connection *connections;
static uint32_t connection_count;
static struct cycle cycles[IN_FLIGHT_MAX];
static uint32_t cycle_count;

static void expect(bool as_hoped, const struct connection *connection) {
    if (!as_hoped) {
        give_up("PostgreSQL failed or refused a lock. %s", PQerrorMessage(connection->server));
    }
}

static void ask(struct cycle *cycle, const char *statement, void (*on_answer)(struct slot *slot)) {
    struct connection *connection = cycle->connection;
    const char *key = cycle->key;
    cycle->on_answer = on_answer;
    connection->queue[connection->asked++ % IN_FLIGHT_MAX] = cycle;
    expect(PQsendQueryPrepared(connection->server, statement, 1, &key, NULL, NULL, 0), connection);
}

void client_acquire(struct slot *slot) {
    if (slot->state == NULL) {
        /* An advisory lock is named by a number. */
        struct cycle *cycle = &cycles[cycle_count];
        cycle->slot = slot;
        cycle->connection = &connections[cycle_count % connection_count];
        (void)snprintf(cycle->key, sizeof cycle->key, "%u", cycle_count++);
        slot->state = cycle;
    }
    ask(slot->state, "lock", cycle_acquired);
}

void client_release(struct slot *slot) {
    ask(slot->state, "unlock", cycle_released);
}

static void flush(struct connection *connection) {
    if (connection->flushed < connection->asked) {
        connection->flushed = connection->asked;
        expect(PQpipelineSync(connection->server), connection);
    }
}

static void on_readable(uv_poll_t *handle, int status, int events) {
    (void)events;
    struct connection *connection = handle->data;
    expect(status == 0 && PQconsumeInput(connection->server), connection);
    while (connection->answered < connection->flushed && !PQisBusy(connection->server)) {
        /* NULL ends the results of one statement. */
        PGresult *result = PQgetResult(connection->server);
        if (result != NULL && PQresultStatus(result) != PGRES_PIPELINE_SYNC) {
            expect(PQntuples(result) == 1 && *PQgetvalue(result, 0, 0) == 't', connection);
            const struct cycle *cycle = connection->queue[connection->answered++ % IN_FLIGHT_MAX];
            cycle->on_answer(cycle->slot);
        }
        PQclear(result);
    }
    flush(connection);
}

void client_poll(void) {
    for (uint32_t i = 0; i < connection_count; i++) {
        flush(&connections[i]);
    }
    uv_run(uv_default_loop(), UV_RUN_ONCE);
}

static void prepare(const struct connection *connection, const char *name, const char *text) {
    PGresult *result = PQprepare(connection->server, name, text, 0, NULL);
    expect(PQresultStatus(result) == PGRES_COMMAND_OK, connection);
    PQclear(result);
}

static void open_connection(struct connection *connection, const char *conninfo) {
    connection->server = PQconnectdb(conninfo);
    expect(PQstatus(connection->server) == CONNECTION_OK, connection);
    prepare(connection, "lock", "SELECT pg_try_advisory_lock($1::bigint)");
    prepare(connection, "unlock", "SELECT pg_advisory_unlock($1::bigint)");
    expect(PQenterPipelineMode(connection->server), connection);
    connection->readable.data = connection;
    if (uv_poll_init(uv_default_loop(), &connection->readable, PQsocket(connection->server)) != 0 ||
        uv_poll_start(&connection->readable, UV_READABLE, on_readable) != 0) {
        give_up("cannot watch a connection");
    }
}

int main(int argc, char **argv) {
    if (argc != 5) {
        give_up("usage: %s IN_FLIGHT MILLISECONDS CONNECTIONS CONNINFO", argv[0]);
    }
    const uint32_t in_flight = (uint32_t)strtoul(argv[1], NULL, 10);
    connection_count = (uint32_t)strtoul(argv[3], NULL, 10);
    if (connection_count == 0 || connection_count > in_flight || in_flight > IN_FLIGHT_MAX) {
        give_up("CONNECTIONS is from 1 to IN_FLIGHT, which is at most %d", IN_FLIGHT_MAX);
    }
    connections = allocate(connection_count, sizeof *connections);
    for (uint32_t i = 0; i < connection_count; i++) {
        open_connection(&connections[i], argv[4]);
    }
    report_begin(true);
    report_workload(in_flight == 1 ? "latency" : "throughput");
    cycles_run(in_flight, strtol(argv[2], NULL, 10) * NS_PER_MS);
    report_end();
    for (uint32_t i = 0; i < connection_count; i++) {
        uv_poll_stop(&connections[i].readable);
        PQfinish(connections[i].server);
    }
    return 0;
}
#endif
