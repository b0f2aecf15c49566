/* Shares COUNT partitions with the other processes that run this. Start several, and stop or kill
 * some. It prints "+N FENCE" when it gains partition N, and "-N" when it no longer has it.
 *
 * usage: partitions NODES NAME COUNT
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include <redlock/redlock.h>

static redlock_client *client;
static uv_signal_t signals[2];
static int exit_status;

static void end(const redlock_member *member) {
    const char *detail = NULL;
    if (redlock_member_status(member, &detail) != REDLOCK_OK) {
        (void)fprintf(stderr, "%s\n", detail);
        exit_status = 1;
    }
    uv_close((uv_handle_t *)&signals[0], NULL);
    uv_close((uv_handle_t *)&signals[1], NULL);
    redlock_client_close(client, NULL, NULL);
}

static void on_event(redlock_member *member, redlock_member_event event, redlock_lock *partition,
                     void *data) {
    (void)data;
    switch (event) {
    case REDLOCK_PARTITION_GAINED:
        printf("+%" PRIu32 " %" PRIu64 "\n", redlock_slot(partition), redlock_fence(partition));
        break;
    case REDLOCK_PARTITION_AT_RISK:   /* a real worker would pause here, */
    case REDLOCK_PARTITION_RECOVERED: /* and go on here */
        break;
    case REDLOCK_PARTITION_WANTED: /* it may finish its step first, and release later */
    case REDLOCK_PARTITION_LOST:
        printf("-%" PRIu32 "\n", redlock_slot(partition));
        redlock_release(partition, NULL, NULL);
        break;
    case REDLOCK_MEMBER_ENDED:
        end(member);
        break;
    }
}

static void on_signal(uv_signal_t *signal, int number) {
    (void)number;
    redlock_leave(signal->data);
}

static void on_log(redlock_log_level level, const char *line, void *data) {
    (void)data;
    if (level >= REDLOCK_LOG_WARNING) {
        (void)fprintf(stderr, "%s\n", line);
    }
}

int main(int argc, char **argv) {
    redlock_error error = {"usage: partitions NODES NAME COUNT"};
    redlock_member *member = NULL;
    char own_name[32];
    char *rest = NULL;
    const unsigned long count = argc == 4 ? strtoul(argv[3], &rest, 10) : 0;
    (void)snprintf(own_name, sizeof own_name, "process %d", getpid());
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc != 4 || *rest != '\0' || count > UINT32_MAX ||
        redlock_client_open(
            uv_default_loop(),
            REDLOCK_CLIENT_OPTIONS(.nodes = argv[1], .owner = own_name, .on_log = on_log), &client,
            &error) != REDLOCK_OK) {
        (void)fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    if (redlock_join(client, argv[2], (uint32_t)count, NULL, on_event, NULL, &member) !=
        REDLOCK_OK) {
        (void)fprintf(stderr, "%s\n", redlock_client_error(client));
        return 1;
    }
    for (int i = 0; i < 2; i++) {
        uv_signal_init(uv_default_loop(), &signals[i]);
        signals[i].data = member;
        uv_signal_start(&signals[i], on_signal, i == 0 ? SIGINT : SIGTERM);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return exit_status;
}
