/* The client inside a host's own epoll loop.    usage: epoll NODES */
#include <stdio.h>
#include <sys/epoll.h>
#include <uv.h>

#include <redlock/redlock.h>

static bool acquired;

static void on_lock(redlock_lock *lock, redlock_event event, void *client) {
    acquired = event == REDLOCK_ACQUIRED;
    puts(redlock_describe(lock));
    redlock_release(lock, NULL, NULL);
    redlock_client_close(client, NULL, NULL);
}

int main(int argc, char **argv) {
    uv_loop_t loop;
    redlock_client *client = NULL;
    redlock_error error = {"cannot make a loop"};
    if (uv_loop_init(&loop) != 0 ||
        redlock_client_open(&loop, REDLOCK_CLIENT_OPTIONS(.nodes = argc > 1 ? argv[1] : ""),
                            &client, &error) != REDLOCK_OK) {
        puts(error.message);
        return 1;
    }
    if (redlock_acquire(client, "embedded", REDLOCK_OPTIONS(.ttl_ms = 2000, .wait_ms = 5000),
                        on_lock, client, NULL) != REDLOCK_OK) {
        redlock_client_close(client, NULL, NULL);
    }

    /* To the host, all of libuv is one descriptor and one timeout. */
    const int host = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(host, EPOLL_CTL_ADD, uv_backend_fd(&loop), &event);
    while (uv_run(&loop, UV_RUN_NOWAIT) != 0) {
        /* Ask anew before every wait, and after any call to redlock: the answer changes. */
        uv_update_time(&loop);
        epoll_wait(host, &event, 1, uv_backend_timeout(&loop));
        /* The host handles its own events here. */
    }
    return uv_loop_close(&loop) == 0 && acquired ? 0 : 1;
}
