/* Puts a delay before loopback ports, prints the new node list, and runs until its input ends.
 * At each line of input it forgets the connections that are open, as a NAT may.
 *
 * usage: delay-proxy PORT ROUND_TRIP_MS [PORT ROUND_TRIP_MS]...
 */
#include <stdio.h>
#include <stdlib.h>

#include "support/proxy.h"

enum { PROXIES_MAX = 31 };

int main(int argc, char **argv) {
    struct proxy_controls *controls[PROXIES_MAX];
    size_t count = 0;
    for (int i = 1; i + 1 < argc && count < PROXIES_MAX; i += 2) {
        struct proxy proxy;
        proxy_start(&proxy, (uint16_t)strtoul(argv[i], NULL, 10));
        proxy.controls->delay_us = strtol(argv[i + 1], NULL, 10) * 1000 / 2;
        controls[count++] = proxy.controls;
        printf("%s%s", proxy.address, i + 3 < argc ? "," : "\n");
    }
    (void)fflush(stdout);
    for (int letter = 0; (letter = getchar()) != EOF;) {
        for (size_t i = 0; letter == '\n' && i < count; i++) {
            controls[i]->forgets = true;
        }
    }
    return 0;
}
