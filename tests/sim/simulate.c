/* Runs a range of seeds. A seed that fails is run again in a new process, with its timeline. */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "story.h"

static char current_seed[24];
static bool tracing;
static bool brief; /* no replay */

static _Noreturn void replay(void) {
    if (!tracing && !brief) {
        execl("/proc/self/exe", "simulate", "--trace", "--seeds=1", "--first", current_seed, NULL);
    }
    _exit(EXIT_FAILURE);
}

void world_failed(const char *problem) {
    /* NOLINTNEXTLINE(bugprone-signal-handler, cert-sig30-c): abort() is called, not delivered. */
    printf("FAILED seed %s: %s\nreplay with: simulate --trace --seeds 1 --first %s\n", current_seed,
           problem, current_seed);
    replay();
}

static void on_abort(int signal_number) {
    (void)signal_number;
    world_failed("an assertion does not hold");
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"first", required_argument, NULL, 'f'},
        {"seeds", required_argument, NULL, 's'},
        {"trace", no_argument, NULL, 't'},
        {"brief", no_argument, NULL, 'b'},
        {0},
    };
    uint64_t first = 1;
    uint64_t seeds = 2000;
    for (int option = 0; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        tracing |= option == 't';
        brief |= option == 'b';
        if (option == '?' || (optarg != NULL && !span_to_number(span_of(optarg), INT64_MAX,
                                                                option == 'f' ? &first : &seeds))) {
            puts("usage: simulate [--first SEED] [--seeds COUNT] [--trace | --brief]");
            return 2;
        }
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGABRT, on_abort);

    struct tally tally = {0};
    for (uint64_t seed = first; seed < first + seeds; seed++) {
        (void)snprintf(current_seed, sizeof current_seed, "%" PRIu64, seed);
        if (tracing) {
            printf("seed %s\n", current_seed);
        }
        story_run(seed, tracing, &tally);
    }
    printf("%" PRIu64 " seeds from %" PRIu64 ": %" PRIu64 " grants, %" PRIu64 " losses, %" PRIu64
           " faults\n",
           seeds, first, tally.grants, tally.losses, tally.faults);
    return 0;
}
