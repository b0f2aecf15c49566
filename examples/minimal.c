/* Takes a lock, does some work, and releases it.    usage: minimal NODES */
#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

#include <redlock/redlock.h>

static int exit_status = 1;

static void on_lock(redlock_lock *lock, redlock_event event, void *client) {
    if (event == REDLOCK_ACQUIRED) {
        printf("mine for %" PRIu64 " ms, with fence %" PRIu64 "\n", redlock_remaining_ms(lock),
               redlock_fence(lock));
        exit_status = 0;
    } else {
        puts(redlock_describe(lock));
    }
    redlock_release(lock, NULL, NULL);
    redlock_client_close(client, NULL, NULL);
}

int main(int argc, char **argv) {
    redlock_client *client = NULL;
    redlock_error error;
    if (redlock_client_open(uv_default_loop(),
                            REDLOCK_CLIENT_OPTIONS(.nodes = argc > 1 ? argv[1] : ""), &client,
                            &error) != REDLOCK_OK) {
        puts(error.message);
        return 1;
    }
    /* Nodes that have just started do not vote for one TTL, and the wait covers that. */
    if (redlock_acquire(client, "billing",
                        REDLOCK_OPTIONS(.ttl_ms = 2000, .wait_ms = 5000, .fence = true), on_lock,
                        client, NULL) != REDLOCK_OK) {
        puts(redlock_client_error(client));
        redlock_client_close(client, NULL, NULL);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return exit_status;
}
