/* redlock run: holds a lock for as long as a command runs. */
#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "cli.h"
#include "keeper.h"

enum {
    BRIEF_WAIT_MS = 1000,
    TICK_MAX_MS = 100,
    /* The library gives a lock up this far ahead of its end, and so does the keeper. */
    KILL_LEAD_MS = 2,
    /* When the keys turn out to be gone there is no validity left, but SIGTERM needs a moment. */
    SUDDEN_LOSS_GRACE_MS = 200,
    SIT_OUT_MAX_MS = 60000,
};

struct job {
    const struct settings *settings;
    redlock_client *client;
    redlock_lock *lock;
    int keeper;
    pid_t family;
    int signals;
    uv_poll_t keeper_poll;
    uv_poll_t signal_poll;
    uv_timer_t ticker;

    int64_t asked_ms;
    redlock_status explained; /* the latest reason given for the wait */
    int64_t retry_ms;         /* when a guard that it sits out will be over, or 0 */
    bool has_sat_out;
    bool started;
    bool interrupted;
    int64_t stop_ms; /* the command is to be gone from then on, whatever the lock does */
    bool in_danger;  /* the lock was at risk before stop_ms */
    struct order order;
    int exit_status;
};

static void explain(const struct job *job, const char *lead) {
    say("%s%s", lead, redlock_describe(job->lock));
    if (redlock_lock_status(job->lock) == REDLOCK_RESTARTED) {
        say("%s; only on new test nodes, pass --restart-guard off or set REDLOCK_RESTART_GUARD=off",
            job->retry_ms != 0 || job->settings->lock.wait_ms == REDLOCK_FOREVER
                ? "the guard is being waited out"
                : "a longer --wait outlasts the guard");
    }
}

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    struct job *job = data;
    if (status == REDLOCK_UNCONFIRMED) {
        say("%s", redlock_describe(lock));
    } else if (status == REDLOCK_EXPIRED && job->exit_status != EXIT_LOST) {
        say("the lock was lost before the command ended: %s", redlock_describe(lock));
        job->exit_status = EXIT_LOST;
    }
    redlock_client_close(job->client, NULL, NULL);
}

static void finish(struct job *job, int exit_status) {
    job->exit_status = exit_status;
    uv_close((uv_handle_t *)&job->keeper_poll, NULL);
    uv_close((uv_handle_t *)&job->signal_poll, NULL);
    uv_close((uv_handle_t *)&job->ticker, NULL);
    close(job->keeper);
    redlock_release(job->lock, on_released, job);
}

static int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void send_order(struct job *job, int signal_number) {
    struct order *order = &job->order;
    const int64_t now_ms = keeper_clock_ms();
    const int64_t remaining_ms = (int64_t)redlock_remaining_ms(job->lock);
    order->kill_ms = remaining_ms > 0 ? now_ms + remaining_ms - KILL_LEAD_MS
                                      : earlier(order->kill_ms, now_ms + SUDDEN_LOSS_GRACE_MS);
    /* AT_RISK comes sooner, at a third. This is for when we are not running to hear it. */
    const int64_t margin_ms = (int64_t)job->settings->lock.ttl_ms / 5;
    order->terminate_ms = earlier(job->stop_ms, order->kill_ms - margin_ms);
    order->signal = signal_number;
    send(job->keeper, order, sizeof *order, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* A guard that is there because nodes' ages are unknown would stop the next run as well. Returns
 * whether it is short enough to be sat out, whatever --wait says. */
static bool sits_out_guard(struct job *job) {
    const redlock_client_options *options = &job->settings->client;
    const uint64_t guard_ms =
        options->restart_guard_ms != 0 ? options->restart_guard_ms : job->settings->lock.ttl_ms;
    redlock_stats stats = {.size = sizeof stats};
    redlock_client_stats(job->client, &stats);
    uint32_t not_restarted = 0;
    for (uint32_t node = 0; node < stats.nodes; node++) {
        const redlock_node_stats each = node_stats(job->client, node);
        not_restarted += each.state == REDLOCK_NODE_OK &&
                         (each.age_source != REDLOCK_AGE_UPTIME || each.age_ms > guard_ms);
    }
    if (redlock_lock_status(job->lock) != REDLOCK_RESTARTED || job->has_sat_out ||
        not_restarted <= stats.nodes / 2 || stats.ready_in_ms > SIT_OUT_MAX_MS + 1) {
        return false;
    }
    job->has_sat_out = true;
    /* A node that connected a moment later than the others may be needed. */
    job->retry_ms = keeper_clock_ms() + (int64_t)stats.ready_in_ms + TICK_MAX_MS;
    return true;
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    struct job *job = data;
    const int64_t now_ms = keeper_clock_ms();
    const uint64_t max_hold_ms = job->settings->lock.max_hold_ms;
    if (event == REDLOCK_FAILED && sits_out_guard(job)) {
        explain(job, "waiting: ");
    } else if (event == REDLOCK_FAILED) {
        explain(job, "");
        finish(job, exit_status_of(redlock_lock_status(lock)));
    } else if (event == REDLOCK_ACQUIRED) {
        job->started = true;
        job->order.fence = redlock_fence(lock);
        job->stop_ms = max_hold_ms != 0 ? now_ms + (int64_t)max_hold_ms : INT64_MAX;
        send_order(job, 0);
    } else if (event == REDLOCK_AT_RISK || event == REDLOCK_LOST) {
        const bool is_news = now_ms < job->stop_ms;
        job->stop_ms = earlier(job->stop_ms, now_ms);
        send_order(job, 0);
        if (is_news) {
            job->in_danger = true;
            explain(job, "stopping the command: ");
        }
    }
}

/* Waiting cannot mend a login or a certificate: ours do not change. */
static bool is_locked_out(const struct job *job) {
    const uint32_t count = node_count(job->client);
    uint32_t refusing = 0;
    for (uint32_t node = 0; node < count; node++) {
        const redlock_cause state = node_stats(job->client, node).state;
        refusing += state == REDLOCK_NODE_AUTH || state == REDLOCK_NODE_TLS;
    }
    return count - refusing <= count / 2;
}

static void try_once_more(struct job *job) {
    redlock_options once = job->settings->lock;
    once.wait_ms = 0;
    job->retry_ms = 0;
    job->explained = REDLOCK_OK;
    redlock_release(job->lock, NULL, NULL);
    check_call(job->client, redlock_acquire(job->client, job->settings->operand, &once, on_event,
                                            job, &job->lock));
}

static void on_tick(uv_timer_t *ticker) {
    struct job *job = ticker->data;
    const redlock_status status = redlock_lock_status(job->lock);
    if (job->started) {
        send_order(job, 0);
    } else if (job->retry_ms != 0) {
        if (keeper_clock_ms() >= job->retry_ms) {
            try_once_more(job);
        }
    } else if (status == REDLOCK_BAD_CONFIG && is_locked_out(job)) {
        explain(job, "giving up: ");
        finish(job, EX_UNAVAILABLE);
    } else if (status != job->explained && keeper_clock_ms() - job->asked_ms >= BRIEF_WAIT_MS) {
        job->explained = status;
        explain(job, "waiting: ");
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

static void print_danger(redlock_log_level level, const char *line, void *data) {
    (void)data;
    if (level == REDLOCK_LOG_UNSAFE) {
        say("%s", line);
    }
}

static void watch_job(struct job *job) {
    uv_loop_t *loop = uv_default_loop();
    const uint64_t tick_ms =
        (uint64_t)earlier((int64_t)job->settings->lock.ttl_ms / 10, TICK_MAX_MS);
    uv_poll_init(loop, &job->keeper_poll, job->keeper);
    uv_poll_init(loop, &job->signal_poll, job->signals);
    uv_timer_init(loop, &job->ticker);
    job->keeper_poll.data = job->signal_poll.data = job->ticker.data = job;
    uv_poll_start(&job->keeper_poll, UV_READABLE, on_keeper);
    uv_poll_start(&job->signal_poll, UV_READABLE, on_signal);
    uv_timer_start(&job->ticker, on_tick, tick_ms, tick_ms);
}

int run(const struct settings *settings) {
    struct job job = {.settings = settings, .asked_ms = keeper_clock_ms()};
    redlock_client_options options = settings->client;
    options.on_log = options.on_log != NULL ? options.on_log : print_danger;
    job.client = open_client(&options);
    check_call(job.client, redlock_acquire(job.client, settings->operand, &settings->lock, on_event,
                                           &job, &job.lock));

    /* The loop has not run yet, so the keeper inherits no connection. */
    sigset_t mask;
    pid_t keeper_pid = 0;
    job.signals = take_over_signals(&mask);
    job.keeper = job.signals < 0 ? -1 : keeper_start(settings->command, &mask, &keeper_pid);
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
