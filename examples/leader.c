/* Leader election. Start several: one leads and writes to a shared file, and when it dies or
 * stalls another takes over. Standbys are told who leads, and the file refuses a former leader
 * by its fence.
 *
 * usage: leader NODES FILE
 */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <uv.h>

#include <redlock/redlock.h>

static redlock_client *client;
static uv_timer_t work;
static bool is_paused;
static int store;

/* The store's side: comparing the fence and writing must be one atomic step. */
static bool write_fenced(uint64_t fence) {
    uint64_t highest = 0;
    flock(store, LOCK_EX);
    const bool accepted = pread(store, &highest, sizeof highest, 0) >= 0 && fence >= highest &&
                          pwrite(store, &fence, sizeof fence, 0) == sizeof fence;
    flock(store, LOCK_UN);
    return accepted;
}

static void do_work(uv_timer_t *timer) {
    if (!is_paused && !write_fenced(redlock_fence(timer->data))) {
        puts("the store refused a stale write");
    }
    /* Whichever thread does the work says so. If that hangs, the lock is no longer renewed. */
    redlock_heartbeat(timer->data);
}

/* A watch is for routing and display. Only the lock itself says who may write. */
static void on_change(const redlock_summary *summary, redlock_status status, void *own_name) {
    (void)status;
    if (summary == NULL || strcmp(summary->owner, own_name) == 0) {
        return;
    }
    printf("standing by: %s",
           summary->verdict == REDLOCK_VERDICT_HELD ? "the leader is " : "no leader is known");
    /* An owner is anyone's text. */
    for (const char *at = summary->owner; summary->verdict == REDLOCK_VERDICT_HELD && *at != '\0';
         at++) {
        putchar(isprint((unsigned char)*at) ? *at : '?');
    }
    putchar('\n');
}

static void on_lock(redlock_lock *lock, redlock_event event, void *data);

static bool stand_for_election(void) {
    const redlock_options *options =
        REDLOCK_OPTIONS(.ttl_ms = 2000, .wait_ms = REDLOCK_FOREVER, .renew = true,
                        .heartbeat_ms = 1000, .fence = true);
    return redlock_acquire(client, "leader", options, on_lock, NULL, NULL) == REDLOCK_OK;
}

static void on_lock(redlock_lock *lock, redlock_event event, void *data) {
    (void)data;
    switch (event) {
    case REDLOCK_ACQUIRED:
    case REDLOCK_RECOVERED:
        is_paused = false;
        work.data = lock;
        do_work(&work);
        printf("leading with fence %" PRIu64 "\n", redlock_fence(lock));
        uv_timer_start(&work, do_work, 100, 100);
        break;
    case REDLOCK_AT_RISK:
        is_paused = true;
        break;
    case REDLOCK_LOST:
    case REDLOCK_FAILED:
        uv_timer_stop(&work);
        printf("following: %s\n", redlock_describe(lock));
        redlock_release(lock, NULL, NULL);
        if (!stand_for_election()) {
            redlock_client_close(client, NULL, NULL);
        }
        break;
    }
}

int main(int argc, char **argv) {
    redlock_error error = {"usage: leader NODES FILE"};
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    char own_name[32];
    (void)snprintf(own_name, sizeof own_name, "process %d", getpid());
    store = argc == 3 ? open(argv[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (store < 0 ||
        redlock_client_open(uv_default_loop(),
                            REDLOCK_CLIENT_OPTIONS(.nodes = argv[1], .owner = own_name), &client,
                            &error) != REDLOCK_OK) {
        puts(error.message);
        return 1;
    }
    uv_timer_init(uv_default_loop(), &work);
    if (redlock_watch_holder(client, "leader", 0, on_change, own_name, NULL) == REDLOCK_OK &&
        stand_for_election()) {
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    }
    puts(redlock_client_error(client));
    return 1;
}
