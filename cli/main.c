/* The redlock command. It uses the library's public API alone. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

#include "base/exits.h"
#include "base/title.h"
#include "client/calls.h"
#include "commands/commands.h"
#include "doctor/doctor.h"
#include "sandbox/sandbox.h"
#include "settings/usage.h"

static int (*const functions[])(const struct settings *settings) = {
    [ACTION_RUN] = run,         [ACTION_ACQUIRE] = acquire,       [ACTION_EXTEND] = extend,
    [ACTION_RELEASE] = release, [ACTION_STATUS] = status,         [ACTION_LIST] = list,
    [ACTION_WATCH] = watch,     [ACTION_BREAK] = break_lock,      [ACTION_DOCTOR] = doctor,
    [ACTION_SWEEP] = sweep,     [ACTION_COPY_MARKS] = copy_marks, [ACTION_INIT] = init,
    [ACTION_SANDBOX] = sandbox,
};

int main(int argc, char **argv) {
    /* A socket must not take the number of a closed standard stream, and get our messages. These
     * close on exec, so a command finds the streams as we did. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd) {
            return EX_OSERR;
        }
    }
    argv = title_take(argc, argv);
    if (argv == NULL) {
        return EX_OSERR;
    }
    struct settings settings;
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    settings_read(&settings, argc, argv);
    if (settings.json) {
        report_errors_as_json();
    }
    const int exit_status = functions[settings.action](&settings);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write the output");
        return EX_IOERR;
    }
    return exit_status;
}
