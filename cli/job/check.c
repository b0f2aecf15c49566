#include "job/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/exits.h"
#include "base/print.h"

/* Of the TTL. A renewal comes after about a quarter of it, and the lock is at risk a third later.
 */
enum { RUNS_PER_TTL = 5, LIMITS_PER_TTL = 4, RETRIES_PER_TTL = 16 };

uint64_t check_heartbeat_ms(uint64_t ttl_ms) {
    const uint64_t limit_ms = ttl_ms / LIMITS_PER_TTL;
    return limit_ms > REDLOCK_TTL_MIN_MS ? limit_ms : REDLOCK_TTL_MIN_MS;
}

void check_begin(struct check *check, int64_t now_ms) {
    check->start_ms = now_ms + check->ttl_ms / RUNS_PER_TTL;
}

/* The job's input and output are not the check's. Returns 0 if there is no process to be had. */
static pid_t spawn(const struct check *check) {
    const pid_t pid = fork();
    if (pid == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, check->mask, NULL);
        /* On a terminal, its group is in the background. */
        (void)signal(SIGTTOU, SIG_IGN);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execl("/bin/sh", "sh", "-c", check->command, (char *)NULL);
        _exit(EX_OSERR);
    }
    if (pid > 0) {
        setpgid(pid, pid);
    }
    return pid > 0 ? pid : 0;
}

void check_stop(struct check *check) {
    if (check->pid != 0) {
        kill(-check->pid, SIGKILL);
        check->pid = 0;
    }
}

/* Only the first failure in a row is reported. `how` is NULL for a pass. */
static bool end_run(struct check *check, const char *how, int64_t now_ms) {
    check_stop(check);
    if (how != NULL && !check->has_failed) {
        say("the check %s, so the lock is not renewed until it passes", how);
    } else if (how == NULL && check->has_failed) {
        say("the check passes again");
    }
    check->has_failed = how != NULL;
    check->start_ms = how != NULL ? now_ms + check->ttl_ms / RETRIES_PER_TTL
                                  : check->start_ms + check->ttl_ms / RUNS_PER_TTL;
    return how == NULL;
}

bool check_poll(struct check *check, int64_t now_ms) {
    const int64_t limit_ms = check->ttl_ms / LIMITS_PER_TTL;
    char how[96];
    int status = 0;
    /* Nothing here waits, since a run that hangs in the kernel outlasts SIGKILL. What runs have
     * left comes to us too. So may the keeper, whose end is known from its socket. */
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == check->pid) {
            (void)snprintf(how, sizeof how, "has failed with status %d",
                           WIFEXITED(status) ? WEXITSTATUS(status)
                                             : EXIT_SIGNALLED + WTERMSIG(status));
            return end_run(check, status == 0 ? NULL : how, now_ms);
        }
    }
    if (check->pid != 0 && now_ms - check->start_ms > limit_ms) {
        (void)snprintf(how, sizeof how, "has taken over %s",
                       duration_text((uint64_t)limit_ms).text);
        return end_run(check, how, now_ms);
    }
    if (check->pid == 0 && now_ms >= check->start_ms) {
        check->start_ms = now_ms;
        check->pid = spawn(check);
        return check->pid == 0 && end_run(check, "cannot be started", now_ms);
    }
    return false;
}
