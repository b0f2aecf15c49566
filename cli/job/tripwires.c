#include "job/tripwires.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "job/family.h"

enum { WIRES_MAX = 4096, SPARE_DESCRIPTORS = 16, PAUSE_PER_WORK = 50 };

static struct wire {
    pid_t target; /* negative for a group, as for kill */
    int ends[2];
    bool is_wanted;
} wires[WIRES_MAX];
static size_t wire_count;

static void disarm(const struct wire *wire) {
    fcntl(wire->ends[0], F_SETOWN, 0);
    fcntl(wire->ends[1], F_SETOWN, 0);
    close(wire->ends[0]);
    close(wire->ends[1]);
}

static bool arm(int end, pid_t target) {
    return fcntl(end, F_SETOWN, target) == 0 && fcntl(end, F_SETSIG, SIGKILL) == 0 &&
           fcntl(end, F_SETFL, O_ASYNC) == 0;
}

static void want(pid_t target, int descriptor_limit) {
    for (size_t i = 0; i < wire_count; i++) {
        if (wires[i].target == target) {
            wires[i].is_wanted = true;
            return;
        }
    }
    struct wire wire = {.target = target, .is_wanted = true};
    if (wire_count == WIRES_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, wire.ends) != 0) {
        return;
    }
    /* Either end may be the first to close. */
    if (wire.ends[1] < descriptor_limit && arm(wire.ends[0], target) && arm(wire.ends[1], target)) {
        wires[wire_count++] = wire;
    } else {
        disarm(&wire);
    }
}

/* Keeps those that were wanted since the last call. */
static void remove_unwanted(void) {
    size_t kept = 0;
    for (size_t i = 0; i < wire_count; i++) {
        if (wires[i].is_wanted) {
            wires[i].is_wanted = false;
            wires[kept++] = wires[i];
        } else {
            disarm(&wires[i]);
        }
    }
    wire_count = kept;
}

/* Some must stay free, or /proc could not be read when it is time to stop the command. */
static int raise_descriptor_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0) {
        limit.rlim_cur = limit.rlim_max;
    }
    return (limit.rlim_cur < INT32_MAX ? (int)limit.rlim_cur : INT32_MAX) - SPARE_DESCRIPTORS;
}

void tripwires_lay(pid_t family) {
    static pid_t found[WIRES_MAX];
    static int64_t due_ms;
    if (clock_ms() < due_ms) {
        return;
    }
    const clock_t start = clock();
    const int descriptor_limit = raise_descriptor_limit();
    if (family > 0) {
        want(-family, descriptor_limit);
    }
    const size_t count = glance_at_descendants(found, WIRES_MAX);
    for (size_t i = 0; i < count; i++) {
        want(found[i], descriptor_limit);
        if (getpgid(found[i]) == found[i]) {
            want(-found[i], descriptor_limit);
        }
    }
    remove_unwanted();
    due_ms = clock_ms() + (clock() - start) * PAUSE_PER_WORK * 1000 / CLOCKS_PER_SEC;
}

void tripwires_remove(void) {
    remove_unwanted();
}
