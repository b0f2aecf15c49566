/* redlock run: holds a lock for as long as a command runs. */
#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "base/exits.h"
#include "client/taking.h"
#include "commands/commands.h"
#include "job/family.h"
#include "job/keeper.h"

enum {
    TICK_MAX_MS = 100,
    /* The library gives a lock up this far ahead of its end, and so does the keeper. */
    KILL_LEAD_MS = 2,
    /* When the keys turn out to be gone there is no validity left, but SIGTERM needs a moment. */
    SUDDEN_LOSS_GRACE_MS = 200,
};

struct job {
    struct taking taking; /* comes first */
    int keeper;
    pid_t family;
    int signals;
    uv_poll_t keeper_poll;
    uv_poll_t signal_poll;
    uv_timer_t ticker;

    bool started;
    bool interrupted;
    int64_t stop_ms; /* the command is to be gone from then on, whatever the lock does */
    bool in_danger;  /* the lock was at risk before stop_ms */
    struct order order;
    int exit_status;
};

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    struct job *job = data;
    if (status == REDLOCK_UNCONFIRMED) {
        say("%s", redlock_describe(lock));
    } else if (status == REDLOCK_EXPIRED && job->exit_status != EXIT_LOST) {
        say("the lock was lost before the command ended: %s", redlock_describe(lock));
        job->exit_status = EXIT_LOST;
    }
    redlock_client_close(job->taking.client, NULL, NULL);
}

static void finish(struct job *job, int exit_status) {
    job->exit_status = exit_status;
    taking_end(&job->taking);
    uv_close((uv_handle_t *)&job->keeper_poll, NULL);
    uv_close((uv_handle_t *)&job->signal_poll, NULL);
    uv_close((uv_handle_t *)&job->ticker, NULL);
    close(job->keeper);
    redlock_release(job->taking.lock, on_released, job);
}

static int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void send_order(struct job *job, int signal_number) {
    struct order *order = &job->order;
    const int64_t now_ms = keeper_clock_ms();
    const int64_t remaining_ms = (int64_t)redlock_remaining_ms(job->taking.lock);
    /* A lock that has been broken stays closed to others for as long as it would have been valid.
     */
    if (remaining_ms > 0) {
        order->kill_ms = now_ms + remaining_ms - KILL_LEAD_MS;
    } else if (redlock_lock_status(job->taking.lock) != REDLOCK_BROKEN) {
        order->kill_ms = earlier(order->kill_ms, now_ms + SUDDEN_LOSS_GRACE_MS);
    }
    /* AT_RISK comes sooner, at a third. This is for when we are not running to hear it. */
    const int64_t margin_ms = (int64_t)job->taking.settings->lock.ttl_ms / 5;
    order->terminate_ms = earlier(job->stop_ms, order->kill_ms - margin_ms);
    order->signal = signal_number;
    send(job->keeper, order, sizeof *order, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_failed(struct taking *taking, int exit_status) {
    finish((struct job *)taking, exit_status);
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    struct job *job = data;
    const int64_t now_ms = keeper_clock_ms();
    const uint64_t max_hold_ms = job->taking.settings->lock.max_hold_ms;
    if (event == REDLOCK_ACQUIRED) {
        job->started = true;
        job->order.fence = redlock_fence(lock);
        job->order.slot = redlock_slot(lock);
        job->stop_ms = max_hold_ms != 0 ? now_ms + (int64_t)max_hold_ms : INT64_MAX;
        send_order(job, 0);
    } else if (event == REDLOCK_AT_RISK || event == REDLOCK_LOST) {
        const bool is_news = now_ms < job->stop_ms;
        job->stop_ms = earlier(job->stop_ms, now_ms);
        send_order(job, 0);
        if (is_news) {
            job->in_danger = true;
            say("stopping the command: %s", redlock_describe(lock));
        }
    }
}

static void on_tick(uv_timer_t *ticker) {
    struct job *job = ticker->data;
    if (job->started) {
        send_order(job, 0);
    }
}

static void on_signal(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct job *job = poll->data;
    struct signalfd_siginfo info;
    if (read(job->signals, &info, sizeof info) != sizeof info) {
        return;
    }
    const int number = (int)info.ssi_signo;
    job->interrupted |= number == SIGINT;
    if (job->started) {
        job->order.typed = info.ssi_code == SI_KERNEL && number != SIGHUP;
        send_order(job, number);
    } else {
        finish(job, 128 + number);
    }
}

static void on_keeper(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct job *job = poll->data;
    struct outcome outcome;
    if (recv(job->keeper, &outcome, sizeof outcome, 0) != sizeof outcome) {
        kill_descendants(job->family);
        say("the command was killed, since the process that kept it was");
        finish(job, 128 + SIGKILL);
    } else if (!outcome.is_over) {
        job->family = outcome.family;
    } else if (outcome.stopped) {
        const bool held_too_long = !job->in_danger && keeper_clock_ms() >= job->stop_ms;
        say("the command was stopped: %s",
            held_too_long ? "it ran for longer than --max-hold" : "the lock was being lost");
        finish(job, EXIT_LOST);
    } else {
        if (outcome.left_children) {
            say("the command left processes running, and they go on without the lock; "
                "--wait-children keeps it for them");
        }
        finish(job, outcome.exit_status);
    }
}

/* Those that we were started to ignore, as under nohup, stay ignored. */
static int take_over_signals(sigset_t *before) {
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof forwarded / sizeof forwarded[0]; i++) {
        struct sigaction action;
        if (sigaction(forwarded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&signals, forwarded[i]);
        }
    }
    sigset_t blocked = signals;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, before);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void watch_job(struct job *job) {
    uv_loop_t *loop = uv_default_loop();
    const uint64_t tick_ms =
        (uint64_t)earlier((int64_t)job->taking.settings->lock.ttl_ms / 10, TICK_MAX_MS);
    uv_poll_init(loop, &job->keeper_poll, job->keeper);
    uv_poll_init(loop, &job->signal_poll, job->signals);
    uv_timer_init(loop, &job->ticker);
    job->keeper_poll.data = job->signal_poll.data = job->ticker.data = job;
    uv_poll_start(&job->keeper_poll, UV_READABLE, on_keeper);
    uv_poll_start(&job->signal_poll, UV_READABLE, on_signal);
    uv_timer_start(&job->ticker, on_tick, tick_ms, tick_ms);
}

int run(const struct settings *settings) {
    struct job job = {
        .taking = {.settings = settings, .on_event = on_event, .on_failed = on_failed}};
    taking_begin(&job.taking);

    /* The loop has not run yet, so the keeper inherits no connection. */
    sigset_t mask;
    pid_t keeper_pid = 0;
    job.signals = take_over_signals(&mask);
    job.keeper = job.signals < 0 ? -1 : keeper_start(settings, &mask, &keeper_pid);
    if (job.keeper < 0) {
        say("cannot prepare for the command: %s", strerror(errno));
        return EX_OSERR;
    }
    watch_job(&job);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    /* In a container, nobody else may ever reap it. */
    waitpid(keeper_pid, NULL, 0);
    /* A shell gives up its script on Ctrl-C only if the program died of it. */
    if (job.interrupted && job.exit_status == 128 + SIGINT) {
        (void)raise(SIGINT);
        sigprocmask(SIG_SETMASK, &mask, NULL);
    }
    return job.exit_status;
}
