/* A lock in a libevent service, which knows nothing of libuv. GLib or plain poll would do the same
 * with the lock's descriptor. It works for a few ticks, and lets go.
 *
 * usage: libevent NODES
 */
#include <event2/event.h>
#include <stdio.h>

#include <redlock/blocking.h>

struct service {
    struct event_base *base;
    redlock_blocking_lock *lock;
    struct event *tick;
    int ticks_left;
};

static void on_tick(evutil_socket_t fd, short what, void *data) {
    (void)fd, (void)what;
    struct service *service = data;
    if (redlock_blocking_remaining_ms(service->lock) > 100) {
        puts("working");
        service->ticks_left--;
    }
    if (service->ticks_left == 0) {
        event_base_loopbreak(service->base);
    }
}

/* With a timeout of 0, neither call waits for the nodes. */
static void on_lock(evutil_socket_t fd, short what, void *data) {
    (void)fd, (void)what;
    struct service *service = data;
    redlock_error error;
    switch (redlock_blocking_watch(service->lock, REDLOCK_ACQUIRED, 0)) {
    case REDLOCK_ACQUIRED:
    case REDLOCK_RECOVERED:
        event_add(service->tick, &(struct timeval){.tv_usec = 50000});
        break;
    case REDLOCK_AT_RISK:
        event_del(service->tick);
        break;
    case REDLOCK_FAILED:
    case REDLOCK_LOST:
        redlock_blocking_wait(service->lock, 0, &error);
        puts(error.message);
        event_base_loopbreak(service->base);
        break;
    }
}

int main(int argc, char **argv) {
    struct service service = {.ticks_left = 3};
    redlock_blocking *client = NULL;
    redlock_error error;
    const redlock_options *options =
        REDLOCK_OPTIONS(.ttl_ms = 2000, .wait_ms = 10000, .renew = true);
    if (redlock_blocking_open(REDLOCK_CLIENT_OPTIONS(.nodes = argc > 1 ? argv[1] : ""), &client,
                              &error) != REDLOCK_OK ||
        redlock_blocking_acquire_start(client, (const char *[]){"service"}, 1, options,
                                       &service.lock, &error) != REDLOCK_OK) {
        puts(error.message);
        redlock_blocking_free(client);
        return 1;
    }
    service.base = event_base_new();
    service.tick = event_new(service.base, -1, EV_PERSIST, on_tick, &service);
    struct event *events = event_new(service.base, redlock_blocking_fd(service.lock),
                                     EV_READ | EV_PERSIST, on_lock, &service);
    event_add(events, NULL);
    event_base_dispatch(service.base);

    event_free(events); /* before its descriptor goes */
    redlock_blocking_release_nowait(service.lock, NULL);
    event_free(service.tick);
    event_base_free(service.base);
    redlock_blocking_free(client);
    return service.ticks_left == 0 ? 0 : 1;
}
