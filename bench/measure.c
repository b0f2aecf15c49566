#include "measure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <uv.h>

static bool as_json;
static uint32_t workloads;
static uint32_t figures;

static int64_t read_clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

int64_t now_ns(void) {
    return read_clock_ns(CLOCK_MONOTONIC);
}

int64_t cpu_ns(void) {
    return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

int64_t resident_kb(void) {
    size_t bytes = 0;
    uv_resident_set_memory(&bytes);
    return (int64_t)(bytes / 1024);
}

static int compare(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left;
    const int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t percentile(int64_t *samples, size_t count, uint32_t percent) {
    qsort(samples, count, sizeof *samples, compare);
    return count == 0 ? 0 : samples[(count - 1) * percent / 100];
}

static void print_line(const char *format, va_list arguments) {
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
}

void progress(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (memory == NULL) {
        give_up("out of memory");
    }
    return memory;
}

void report_begin(bool json) {
    as_json = json;
}

void report_workload(const char *name) {
    printf(as_json ? "%s\"%s\":{" : "%s%s\n", as_json ? (workloads > 0 ? "}," : "{") : "", name);
    workloads++;
    figures = 0;
}

void report(const char *name, double value) {
    if (as_json) {
        printf("%s\"%s\":%.3f", figures++ > 0 ? "," : "", name, value);
    } else {
        printf("  %-24s %12.*f\n", name, value >= 1000 || value == (double)(int64_t)value ? 0 : 2,
               value);
    }
}

void report_end(void) {
    printf("%s", as_json ? "}}\n" : "");
}
