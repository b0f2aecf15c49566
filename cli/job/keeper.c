#include "job/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/exits.h"
#include "job/family.h"
#include "job/nesting.h"

enum { EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

int64_t keeper_clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static bool export_number(const char *name, uint64_t number) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    return setenv(name, text, 1) == 0;
}

static pid_t start_command(const struct settings *settings, const sigset_t *mask, pid_t group,
                           const struct order *order) {
    char **command = settings->command;
    const pid_t keeper = getpid();
    const pid_t pid = fork();
    if (pid != 0) {
        return pid;
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != keeper || setpgid(0, group) != 0) {
        _exit(EX_OSERR);
    }
    /* An outer run's fence would pass for that of this lock. */
    if (!(order->fence != 0 ? export_number("REDLOCK_FENCE", order->fence)
                            : unsetenv("REDLOCK_FENCE") == 0) ||
        (settings->lock.slots != 0 && !export_number("REDLOCK_SLOT", order->slot)) ||
        !nesting_export(settings, keeper)) {
        _exit(EX_OSERR);
    }
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    const int error = errno;
    say("cannot run %s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

struct keeper {
    int socket;
    int child_signals;
    pid_t command;     /* 0 once it has ended */
    pid_t group;       /* redlock's */
    pid_t family;      /* where descendants cannot be listed: the command's own group, or 0 */
    bool winding_down; /* they have the lock until all have ended */
    struct order order;
    struct outcome outcome;
};

static void set_family(struct keeper *keeper, pid_t family) {
    keeper->family = family;
    send(keeper->socket, &(struct outcome){.family = family}, sizeof(struct outcome), MSG_NOSIGNAL);
}

/* Reaches the command whatever else fails, and its descendants as far as they can be found. */
static void signal_family(const struct keeper *keeper, int signal_number, pid_t spared_group) {
    if (can_list_processes()) {
        signal_descendants(signal_number, spared_group);
    } else if (keeper->family > 0) {
        kill(-keeper->family, signal_number);
    } else if (keeper->command > 0 && getpgid(keeper->command) != spared_group) {
        kill(keeper->command, signal_number);
    }
}

/* Returns whether any descendant is left. */
static bool reap(struct keeper *keeper) {
    struct signalfd_siginfo ignored;
    while (read(keeper->child_signals, &ignored, sizeof ignored) > 0) {
    }
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == keeper->command) {
            keeper->command = 0;
            /* A signal to the whole group can end it before redlock passes that signal on. */
            keeper->winding_down |= WIFSIGNALED(status);
            keeper->outcome.exit_status =
                WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
        }
    }
    /* The number of a group that is empty can be given to another. */
    if (keeper->family > 0 && keeper->command == 0 && kill(-keeper->family, 0) != 0) {
        set_family(keeper, 0);
    }
    return pid == 0;
}

/* Returns false once redlock is gone. */
static bool take_orders(struct keeper *keeper) {
    ssize_t size = 0;
    while ((size = recv(keeper->socket, &keeper->order, sizeof keeper->order, MSG_DONTWAIT)) > 0) {
        const int number = keeper->order.signal;
        if (number == SIGUSR1 || number == SIGUSR2) {
            if (keeper->command != 0) {
                kill(keeper->command, number);
            }
        } else if (number != 0) {
            keeper->winding_down = true;
            signal_family(keeper, number, keeper->order.typed ? keeper->group : 0);
        }
    }
    return size < 0 && errno == EAGAIN;
}

static void supervise(struct keeper *keeper) {
    while (reap(keeper)) {
        /* What a command leaves behind when it ends by itself is its own affair. */
        if (keeper->command == 0 && !keeper->winding_down) {
            keeper->outcome.left_children = true;
            return;
        }
        const bool alone = !take_orders(keeper);
        const int64_t now_ms = keeper_clock_ms();
        if (alone || now_ms >= keeper->order.kill_ms) {
            keeper->outcome.stopped = true;
            signal_family(keeper, SIGKILL, 0);
            kill_descendants(keeper->family);
            return;
        }
        if (!keeper->outcome.stopped && now_ms >= keeper->order.terminate_ms) {
            keeper->outcome.stopped = keeper->winding_down = true;
            signal_family(keeper, SIGTERM, 0);
        }
        const int64_t due_ms =
            keeper->outcome.stopped ? keeper->order.kill_ms : keeper->order.terminate_ms;
        const int64_t wait_ms = due_ms - keeper_clock_ms();
        struct pollfd sources[] = {{keeper->socket, POLLIN, 0}, {keeper->child_signals, POLLIN, 0}};
        poll(sources, 2, wait_ms < 0 ? 0 : wait_ms > 100 ? 100 : (int)wait_ms);
    }
}

static bool has_terminal(void) {
    const int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return (terminal >= 0 && close(terminal) == 0) || tcgetpgrp(STDIN_FILENO) >= 0;
}

static void keep(int socket, const struct settings *settings, const sigset_t *mask) {
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigset_t blocked = child_ended;
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    /* Another name, so that "pkill -9 redlock" leaves it to do its work. */
    prctl(PR_SET_NAME, "lock-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct keeper keeper = {
        .socket = socket,
        .child_signals = signalfd(-1, &child_ended, SFD_NONBLOCK | SFD_CLOEXEC),
        .group = getpgrp(),
        .winding_down = settings->waits_for_children,
        .outcome = {.is_over = true, .exit_status = EX_OSERR},
    };
    setpgid(0, 0);
    if (recv(socket, &keeper.order, sizeof keeper.order, 0) != sizeof keeper.order) {
        return;
    }
    keeper.outcome.stopped = keeper_clock_ms() >= keeper.order.kill_ms;
    if (!keeper.outcome.stopped) {
        /* A group of its own would take the terminal from it. */
        const bool needs_group = !can_list_processes() && !has_terminal();
        keeper.command =
            start_command(settings, mask, needs_group ? 0 : keeper.group, &keeper.order);
        if (needs_group && keeper.command > 0) {
            setpgid(keeper.command, 0);
            set_family(&keeper, keeper.command);
        } else if (!can_list_processes()) {
            say("without /proc, only the command itself can be stopped, and not its children");
        }
    }
    if (keeper.command < 0) {
        say("cannot start %s: %s", settings->command[0], strerror(errno));
    }
    supervise(&keeper);
    send(socket, &keeper.outcome, sizeof keeper.outcome, MSG_NOSIGNAL);
    /* Ending with orders unread would reset the socket ahead of the outcome. */
    while (recv(socket, &keeper.order, sizeof keeper.order, 0) > 0) {
    }
}

int keeper_start(const struct settings *settings, const sigset_t *mask, pid_t *pid) {
    int sockets[2];
    /* If the keeper itself is killed, its orphans come to us. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
        return -1;
    }
    *pid = fork();
    if (*pid == 0) {
        close(sockets[0]);
        keep(sockets[1], settings, mask);
        _exit(EX_OK);
    }
    close(sockets[1]);
    return *pid < 0 ? -1 : sockets[0];
}
