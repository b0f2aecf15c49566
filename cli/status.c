/* redlock status: one name, as each node sees it. */
#include <inttypes.h>
#include <string.h>
#include <uv.h>

#include "cli.h"

struct view {
    redlock_finding findings[REDLOCK_NODES_MAX];
    char details[REDLOCK_NODES_MAX][256];
    redlock_status result;
};

static const struct {
    const char *word;
    const char *problem;
    const char *note;
} states[] = {
    [REDLOCK_KEY_FREE] = {"free", NULL, ""},
    [REDLOCK_KEY_HELD] = {"held", NULL, ""},
    [REDLOCK_KEY_OFFERED] = {"offered", NULL, "kept for the next waiter"},
    [REDLOCK_KEY_NO_EXPIRY] = {"held", "no expiry", "no expiry: see redlock sweep"},
    [REDLOCK_KEY_NOT_A_LOCK] = {"blocked", "not a lock", "not a lock: the key is not a string"},
    [REDLOCK_KEY_UNKNOWN] = {"away", NULL, ""},
};

static void on_finding(const redlock_finding *finding, redlock_status result, void *data) {
    struct view *view = data;
    if (finding == NULL) {
        view->result = result;
        uv_stop(uv_default_loop());
        return;
    }
    view->findings[finding->node] = *finding;
    char *detail = view->details[finding->node];
    if (finding->state == REDLOCK_KEY_UNKNOWN) {
        (void)snprintf(detail, sizeof view->details[0], "%s: %s",
                       redlock_cause_name(finding->cause), finding->detail);
    } else {
        (void)snprintf(detail, sizeof view->details[0], "%s", states[finding->state].note);
    }
}

static const char *verdict_of(const struct view *view, uint32_t count) {
    if (view->result != REDLOCK_BUSY) {
        return view->result == REDLOCK_OK ? "free" : "no quorum";
    }
    uint32_t stuck = 0;
    for (uint32_t node = 0; node < count; node++) {
        const redlock_finding *finding = &view->findings[node];
        uint32_t alike = 0;
        for (uint32_t other = 0; other < count; other++) {
            alike += view->findings[other].holder == finding->holder;
        }
        if (alike > count / 2 && finding->holder != 0) {
            return states[finding->state].problem != NULL ? "blocked" : states[finding->state].word;
        }
        stuck += states[finding->state].problem != NULL;
    }
    /* No value has a quorum, and neither has freedom. */
    return count - stuck <= count / 2 ? "blocked" : "contended";
}

static void print_table(redlock_client *client, const struct view *view, const char *name) {
    const int width = address_width(client);
    printf("%-*s  %-7s  %9s  %7s\n", width, "NODE", "STATE", "TIME LEFT", "WAITERS");
    for (uint32_t node = 0; node < node_count(client); node++) {
        const redlock_finding *finding = &view->findings[node];
        char waiters[24] = "-";
        if (finding->state != REDLOCK_KEY_UNKNOWN) {
            (void)snprintf(waiters, sizeof waiters, "%" PRIu64, finding->waiters);
        }
        const struct duration_text left = duration_text(finding->ttl_ms);
        printf("%-*s  %-7s  %9s  %7s%s%s\n", width, node_stats(client, node).address,
               states[finding->state].word, finding->ttl_ms != 0 ? left.text : "-", waiters,
               view->details[node][0] != '\0' ? "  " : "", view->details[node]);
    }
    print_name(name, strlen(name));
    printf(": %s\n", verdict_of(view, node_count(client)));
}

static void print_object(redlock_client *client, const struct view *view, const char *name) {
    print_json("{\"name\":", name);
    print_json(",\"verdict\":", verdict_of(view, node_count(client)));
    for (uint32_t node = 0; node < node_count(client); node++) {
        const redlock_finding *finding = &view->findings[node];
        print_json(node == 0 ? ",\"nodes\":[{\"address\":" : ",{\"address\":",
                   node_stats(client, node).address);
        print_json(",\"state\":", states[finding->state].word);
        printf(",\"ttl_ms\":%" PRIu64 ",\"waiters\":%" PRIu64, finding->ttl_ms, finding->waiters);
        if (states[finding->state].problem != NULL) {
            print_json(",\"problem\":", states[finding->state].problem);
        }
        print_json(",\"detail\":", view->details[node]);
        printf("}");
    }
    puts("]}");
}

int status(const struct settings *settings) {
    struct view view = {0};
    redlock_client *client = open_client(&settings->client);
    await_call(client, redlock_inspect(client, settings->operand, 0, on_finding, &view));
    (settings->json ? print_object : print_table)(client, &view, settings->operand);
    close_client(client);
    return view.result == REDLOCK_NO_QUORUM ? EX_UNAVAILABLE : EX_OK;
}
