/* usage: PROGRAM IN_FLIGHT MILLISECONDS PORT... */
#include <stdlib.h>

#include "baseline.h"

int main(int argc, char **argv) {
    uint16_t ports[BASELINE_NODES_MAX];
    if (argc < 4 || argc > 3 + BASELINE_NODES_MAX) {
        give_up("usage: %s IN_FLIGHT MILLISECONDS PORT...", argv[0]);
    }
    for (int i = 3; i < argc; i++) {
        ports[i - 3] = (uint16_t)strtoul(argv[i], NULL, 10);
    }
    const uint32_t in_flight = (uint32_t)strtoul(argv[1], NULL, 10);
    baseline_open(ports, (uint32_t)argc - 3);
    report_begin(true);
    report_workload(in_flight == 1 ? "latency" : "throughput");
    cycles_run(in_flight, strtol(argv[2], NULL, 10) * NS_PER_MS);
    baseline_drain();
    report_end();
    return 0;
}
