/* Preloaded into a server, to set its wall clock. The file $CLOCK_FILE has three 64-bit numbers,
 * which may change at any time: an offset, and how many millionths it runs fast since when. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static const volatile struct {
    int64_t offset_us;
    int64_t fast_ppm;
    int64_t since_us;
} * setting;

__attribute__((constructor)) static void map_the_file(void) {
    const char *path = getenv("CLOCK_FILE");
    setting = mmap(NULL, sizeof *setting, PROT_READ, MAP_SHARED,
                   path != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1, 0);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int gettimeofday(struct timeval *restrict time, void *restrict zone) {
    (void)zone;
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    int64_t now_us = real.tv_sec * INT64_C(1000000) + real.tv_nsec / 1000;
    if (setting != NULL && setting != MAP_FAILED) {
        now_us +=
            setting->offset_us + (now_us - setting->since_us) / 1000 * setting->fast_ppm / 1000;
    }
    *time = (struct timeval){now_us / 1000000, now_us % 1000000};
    return 0;
}
