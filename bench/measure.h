/* Clocks, memory and percentiles, and printing what was measured. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

int64_t now_ns(void);
int64_t cpu_ns(void); /* of this process */
int64_t resident_kb(void);

/* Sorts the samples. */
int64_t percentile(int64_t *samples, size_t count, uint32_t percent);

__attribute__((format(printf, 1, 2))) void progress(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void give_up(const char *format, ...);
void *allocate(size_t count, size_t size);

/* Figures are grouped by workload, in a table or in one JSON object. */
void report_begin(bool json);
void report_workload(const char *name);
void report(const char *name, double value);
void report_end(void);
