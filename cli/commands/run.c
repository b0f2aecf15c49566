/* redlock run: holds a lock for as long as a command runs. */
#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "base/clock.h"
#include "base/exits.h"
#include "client/login.h"
#include "client/taking.h"
#include "commands/commands.h"
#include "job/check.h"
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
    struct outcome outcome; /* the latest */
    struct signals signals;
    uv_poll_t keeper_poll;
    uv_poll_t signal_poll;
    uv_timer_t ticker;
    struct check check;

    bool started;
    bool keeper_is_dead;
    int64_t stop_ms;         /* the command is to be gone from then on, whatever the lock does */
    int64_t asked_to_end_ms; /* by the first signal that was passed on, or 0 */
    bool in_danger;          /* the lock was at risk before stop_ms */
    bool is_unwell;          /* and that was for want of a check that passed */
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
    login_stop();
    redlock_client_close(job->taking.client, NULL, NULL);
}

static void finish(struct job *job, int exit_status) {
    job->exit_status = exit_status;
    check_stop(&job->check);
    taking_end(&job->taking);
    uv_close((uv_handle_t *)&job->keeper_poll, NULL);
    uv_close((uv_handle_t *)&job->signal_poll, NULL);
    uv_close((uv_handle_t *)&job->ticker, NULL);
    close(job->keeper);
    redlock_release(job->taking.lock, on_released, job);
}

static void send_order(struct job *job, struct signal signal) {
    struct order *order = &job->order;
    const int64_t now_ms = clock_ms();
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
    order->signal = signal;
    order->check = job->check.pid;
    send(job->keeper, order, sizeof *order, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_failed(struct taking *taking, int exit_status) {
    finish((struct job *)taking, exit_status);
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    struct job *job = data;
    const int64_t now_ms = clock_ms();
    const uint64_t max_hold_ms = job->taking.settings->max_hold_ms;
    if (event == REDLOCK_ACQUIRED) {
        job->started = true;
        check_begin(&job->check, now_ms);
        job->order.fence = redlock_fence(lock);
        for (uint32_t i = 0; redlock_permit_slot(lock, i) != REDLOCK_NO_SLOT; i++) {
            job->order.slots[i] = (uint16_t)redlock_permit_slot(lock, i);
        }
        job->stop_ms = max_hold_ms != 0 ? now_ms + (int64_t)max_hold_ms : INT64_MAX;
        send_order(job, (struct signal){0});
    } else if (event == REDLOCK_AT_RISK || event == REDLOCK_LOST) {
        const bool is_news = now_ms < job->stop_ms;
        job->stop_ms = earlier(job->stop_ms, now_ms);
        send_order(job, (struct signal){0});
        if (is_news) {
            job->in_danger = true;
            job->is_unwell = redlock_lock_status(lock) == REDLOCK_NO_HEARTBEAT;
            say("stopping the command: %s",
                job->is_unwell ? "its check keeps failing" : redlock_describe(lock));
        } else if (event == REDLOCK_LOST && job->outcome.resists) {
            say("the command runs on without the lock: %s", redlock_describe(lock));
        }
    }
}

static void say_that_it_resists(const struct job *job) {
    say("a process of the command cannot be stopped, as when it has become another user; %s",
        redlock_remaining_ms(job->taking.lock) > 0 ? "the lock is kept until it ends"
                                                   : "it runs on without the lock");
}

/* The keeper's children are ours now. */
static void kill_orphans(struct job *job) {
    struct outcome *outcome = &job->outcome;
    if (outcome->family > 0 && kill(-outcome->family, SIGKILL) != 0) {
        outcome->family = 0;
    }
    if (!signal_descendants(SIGKILL, 0) && !outcome->resists) {
        outcome->resists = true;
        say_that_it_resists(job);
    }
    if (!has_descendants()) {
        say("the process that kept the command was killed, %s",
            outcome->resists ? "and the command has now ended" : "and so was the command");
        finish(job, EXIT_SIGNALLED + SIGKILL);
    }
}

/* A job that is shutting down need not be well, and one that cannot be stopped needs its lock. */
static void check_health(struct job *job) {
    const int64_t now_ms = clock_ms();
    const bool is_draining =
        job->asked_to_end_ms != 0 &&
        (uint64_t)(now_ms - job->asked_to_end_ms) < job->taking.settings->grace_ms;
    const bool is_stopping = now_ms >= job->stop_ms || job->keeper_is_dead || is_draining;
    if (is_stopping) {
        check_stop(&job->check);
    }
    if (is_stopping ? !job->is_unwell || job->outcome.resists : check_poll(&job->check, now_ms)) {
        redlock_heartbeat(job->taking.lock);
    }
}

static void on_tick(uv_timer_t *ticker) {
    struct job *job = ticker->data;
    if (job->started && job->check.command != NULL) {
        check_health(job);
    }
    if (job->keeper_is_dead) {
        kill_orphans(job);
    } else if (job->started) {
        send_order(job, (struct signal){0});
    }
}

static void on_signal(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct job *job = poll->data;
    const struct signal signal = signals_read(&job->signals);
    if (job->started) {
        /* SIGHUP often asks for a reload. */
        const bool asks_to_end =
            signal.number == SIGTERM || signal.number == SIGINT || signal.number == SIGQUIT;
        if (asks_to_end && job->asked_to_end_ms == 0) {
            job->asked_to_end_ms = clock_ms();
        }
        send_order(job, signal);
    } else if (signal.number != 0) {
        finish(job, EXIT_SIGNALLED + signal.number);
    }
}

static void on_keeper(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct job *job = poll->data;
    const struct outcome before = job->outcome;
    struct outcome *outcome = &job->outcome;
    if (recv(job->keeper, outcome, sizeof *outcome, 0) != sizeof *outcome) {
        job->keeper_is_dead = true;
        uv_poll_stop(poll);
        kill_orphans(job);
    } else if (outcome->is_over && outcome->stopped) {
        const bool held_too_long = !job->in_danger && clock_ms() >= job->stop_ms;
        say("the command %s: %s",
            outcome->resists ? "could not be stopped, and has now ended" : "was stopped",
            held_too_long    ? "it ran for longer than --max-hold"
            : job->is_unwell ? "its check kept failing"
                             : "the lock was being lost");
        finish(job, EXIT_LOST);
    } else if (outcome->is_over) {
        finish(job, outcome->exit_status);
    } else if (outcome->resists && !before.resists) {
        say_that_it_resists(job);
    } else if (outcome->lingers && !before.lingers && job->taking.settings->mentions_leftovers) {
        say("the command has ended, and the lock is kept until the processes that it left running "
            "have too; --close would not wait for them");
    }
}

static void watch_job(struct job *job) {
    uv_loop_t *loop = uv_default_loop();
    const uint64_t tick_ms =
        (uint64_t)earlier((int64_t)job->taking.settings->lock.ttl_ms / 20 + 1, TICK_MAX_MS);
    uv_poll_init(loop, &job->keeper_poll, job->keeper);
    uv_poll_init(loop, &job->signal_poll, job->signals.descriptor);
    uv_timer_init(loop, &job->ticker);
    job->keeper_poll.data = job->signal_poll.data = job->ticker.data = job;
    uv_poll_start(&job->keeper_poll, UV_READABLE, on_keeper);
    uv_poll_start(&job->signal_poll, UV_READABLE, on_signal);
    uv_timer_start(&job->ticker, on_tick, tick_ms, tick_ms);
}

int run(const struct settings *settings) {
    struct settings copy = *settings;
    copy.lock.heartbeat_ms = copy.check != NULL ? check_heartbeat_ms(copy.lock.ttl_ms) : 0;
    settings = &copy;
    struct job job = {
        .taking = {.settings = settings, .on_event = on_event, .on_failed = on_failed},
        .check = {.command = settings->check,
                  .ttl_ms = (int64_t)settings->lock.ttl_ms,
                  .mask = &job.signals.before}};
    taking_begin(&job.taking);

    /* The loop has not run yet, so the keeper inherits no connection. */
    pid_t keeper_pid = 0;
    job.keeper = signals_take_over(&job.signals)
                     ? keeper_start(settings, &job.signals.before, &keeper_pid)
                     : -1;
    if (job.keeper < 0) {
        say("cannot prepare for the command: %s", strerror(errno));
        return EX_OSERR;
    }
    watch_job(&job);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    /* In a container, nobody else may ever reap it. */
    waitpid(keeper_pid, NULL, 0);
    return signals_end_like(&job.signals, job.exit_status);
}
