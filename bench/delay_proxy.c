/* Puts a delay before loopback ports, prints the new node list, and runs until its input ends.
 *
 * usage: delay-proxy PORT ROUND_TRIP_MS [PORT ROUND_TRIP_MS]...
 */
#include <stdio.h>
#include <stdlib.h>

#include "support/proxy.h"

int main(int argc, char **argv) {
    for (int i = 1; i + 1 < argc; i += 2) {
        struct proxy proxy;
        proxy_start(&proxy, (uint16_t)strtoul(argv[i], NULL, 10));
        proxy.controls->delay_us = strtol(argv[i + 1], NULL, 10) * 1000 / 2;
        printf("%s%s", proxy.address, i + 3 < argc ? "," : "\n");
    }
    (void)fflush(stdout);
    while (getchar() != EOF) {
    }
    return 0;
}
