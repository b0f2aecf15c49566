/* redlock sweep: keys that never expire. They are printed as they are found. */
#include <inttypes.h>

#include "base/exits.h"
#include "base/print.h"
#include "client/calls.h"
#include "commands/commands.h"

struct tally {
    const struct settings *settings;
    redlock_client *client;
    uint64_t keys;
    uint32_t unscanned; /* a bit for each node */
    bool printed;
};

static void begin_json(struct tally *tally) {
    if (!tally->printed) {
        print_json("{\"pattern\":", tally->settings->operands[0]);
        printf(",\"expire_ms\":%" PRIu64 ",\"keys\":[", tally->settings->expire_ms);
    }
    tally->printed = true;
}

static void on_finding(const redlock_finding *finding, redlock_status result, void *data) {
    struct tally *tally = data;
    if (finding == NULL) {
        end_call(result);
        return;
    }
    const char *address = node_stats(tally->client, finding->node).address;
    if (finding->state == REDLOCK_KEY_UNKNOWN) {
        tally->unscanned |= UINT32_C(1) << finding->node;
        say("%s was not scanned to the end: %s: %s", address, redlock_cause_name(finding->cause),
            finding->detail);
    } else if (tally->settings->json) {
        begin_json(tally);
        print_json(tally->keys++ == 0 ? "{\"address\":" : ",{\"address\":", address);
        printf(",\"name\":");
        print_json_bytes(finding->name, finding->name_length);
        printf("}");
    } else {
        tally->keys++;
        printf("%s  ", address);
        print_name(finding->name, finding->name_length);
        putchar('\n');
    }
}

int sweep(const struct settings *settings) {
    redlock_client *client = open_client(&settings->client);
    struct tally tally = {.settings = settings, .client = client};
    const redlock_status result =
        await_call(client, redlock_sweep(client, settings->operands[0], settings->expire_ms,
                                         on_finding, &tally));
    const char *plural = tally.keys == 1 ? "" : "s";
    if (settings->json) {
        begin_json(&tally);
        printf("],\"complete\":%s,\"unscanned\":[", result == REDLOCK_OK ? "true" : "false");
        for (uint32_t node = 0, listed = 0; node < node_count(client); node++) {
            if ((tally.unscanned >> node & 1) != 0) {
                print_json(listed++ == 0 ? "" : ",", node_stats(client, node).address);
            }
        }
        puts("]}");
    } else if (settings->expire_ms != 0) {
        (void)fflush(stdout);
        say("gave %" PRIu64 " key%s an expiry of %s", tally.keys, plural,
            duration_text(settings->expire_ms).text);
    } else {
        (void)fflush(stdout);
        say("found %" PRIu64 " key%s with no expiry%s", tally.keys, plural,
            tally.keys > 0 ? "; nothing was changed, as --expire was not given" : "");
    }
    close_client(client);
    return exit_status_of(result);
}
