#include "base/histogram.h"

#include "base/units.h"

#define DECADE(us) UINT64_C(us), UINT64_C(us) * 5 / 2, UINT64_C(us) * 5

static const uint64_t bounds_us[REDLOCK_HISTOGRAM_BUCKETS] = {
    DECADE(100),     DECADE(1000),     DECADE(10000),     DECADE(100000),
    DECADE(1000000), DECADE(10000000), DECADE(100000000), DECADE(1000000000),
};

void histogram_add(redlock_histogram *histogram, int64_t duration_ns) {
    const uint64_t us = (uint64_t)(later(duration_ns, 0) / NS_PER_US);
    histogram->count++;
    histogram->sum_us += us;
    for (size_t i = 0; i < REDLOCK_HISTOGRAM_BUCKETS; i++) {
        if (us <= bounds_us[i]) {
            histogram->buckets[i].count++;
            return;
        }
    }
}

void histogram_publish(redlock_histogram *copy) {
    for (size_t i = 0; i < REDLOCK_HISTOGRAM_BUCKETS; i++) {
        copy->buckets[i].bound_us = bounds_us[i];
        copy->buckets[i].count += i > 0 ? copy->buckets[i - 1].count : 0;
    }
}
