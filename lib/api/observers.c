/* The public calls that look at keys. */
#include "api/options.h"
#include "observe/audit.h"
#include "observe/breaks.h"
#include "observe/init.h"
#include "observe/listing.h"
#include "observe/marks.h"
#include "observe/scan.h"
#include "observe/summary.h"
#include "observe/watch.h"

static redlock_status check_observer(redlock_client *client, bool has_callback) {
    RETURN_UNLESS_OK(check_open(client));
    if (!has_callback) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "the callback is NULL");
    }
    if (client->observers.count >= OBSERVERS_MAX) {
        return refuse(&client->error, REDLOCK_OVERLOADED,
                      "%d inspections, watches and the like are in progress, which is the limit",
                      OBSERVERS_MAX);
    }
    return REDLOCK_OK;
}

static redlock_status started(redlock_client *client, bool had_memory) {
    client_wake(client);
    return had_memory ? REDLOCK_OK
                      : refuse(&client->error, REDLOCK_NO_MEMORY, "no memory to ask the nodes");
}

redlock_status redlock_inspect(redlock_client *client, const char *name, size_t name_length,
                               redlock_finding_cb on_finding, void *data) {
    struct span checked;
    RETURN_UNLESS_OK(check_observer(client, on_finding != NULL));
    RETURN_UNLESS_OK(options_read_name(&checked, name, name_length, client));
    const struct summary_request request = {
        .name = checked, .on_finding = on_finding, .data = data};
    return started(client, summary_begin(&client->observers, &request));
}

static redlock_status check_pattern(const char *pattern, redlock_error *error) {
    const size_t length = pattern == NULL ? 0 : strnlen(pattern, REDLOCK_NAME_MAX + 1);
    return length == 0 || length > REDLOCK_NAME_MAX
               ? refuse(error, REDLOCK_BAD_ARGUMENT, "the pattern must have 1 to %d bytes",
                        REDLOCK_NAME_MAX)
               : REDLOCK_OK;
}

redlock_status redlock_sweep(redlock_client *client, const char *pattern, uint64_t expire_ms,
                             redlock_finding_cb on_finding, void *data) {
    redlock_error *error = &client->error;
    RETURN_UNLESS_OK(check_observer(client, on_finding != NULL));
    RETURN_UNLESS_OK(expire_ms != 0 ? check_ttl("expiry", expire_ms, error) : REDLOCK_OK);
    RETURN_UNLESS_OK(check_pattern(pattern, error));
    if (client->observers.prefix.length == 0 && strchr("*?[", pattern[0]) != NULL) {
        return refuse(error, REDLOCK_BAD_ARGUMENT,
                      "the pattern must start with a literal prefix, as in \"lock:*\", or it would "
                      "match keys that are not locks");
    }
    return started(client, scan_begin(&client->observers, SCAN_SWEEP, span_of(pattern),
                                      (uint32_t)expire_ms, on_finding, data));
}

redlock_status redlock_who(redlock_client *client, const char *name, size_t name_length,
                           redlock_summary_cb on_summary, void *data) {
    struct span checked;
    RETURN_UNLESS_OK(check_observer(client, on_summary != NULL));
    RETURN_UNLESS_OK(options_read_name(&checked, name, name_length, client));
    return started(client, listing_begin_name(&client->observers, checked, on_summary, data));
}

redlock_status redlock_list(redlock_client *client, const char *pattern,
                            redlock_summary_cb on_summary, void *data) {
    pattern = pattern != NULL ? pattern : "*";
    RETURN_UNLESS_OK(check_observer(client, on_summary != NULL));
    RETURN_UNLESS_OK(check_pattern(pattern, &client->error));
    return started(client, listing_begin(&client->observers, span_of(pattern), on_summary, data));
}

redlock_status redlock_watch_holder(redlock_client *client, const char *name, size_t name_length,
                                    redlock_summary_cb on_summary, void *data,
                                    redlock_watcher **watcher) {
    struct span checked;
    redlock_watcher *unwanted = NULL;
    watcher = watcher != NULL ? watcher : &unwanted;
    *watcher = NULL;
    RETURN_UNLESS_OK(check_observer(client, on_summary != NULL));
    RETURN_UNLESS_OK(options_read_name(&checked, name, name_length, client));
    *watcher = watch_begin(&client->observers, checked, on_summary, data);
    return started(client, *watcher != NULL);
}

void redlock_unwatch(redlock_watcher *watcher) {
    watch_end(watcher);
    client_wake(CONTAINER_OF(((struct task *)watcher)->scheduler, redlock_client, scheduler));
}

redlock_status redlock_break(redlock_client *client, const char *name,
                             const redlock_break_options *options, redlock_summary_cb on_summary,
                             void *data) {
    redlock_break_options checked;
    struct span checked_name;
    RETURN_UNLESS_OK(check_observer(client, on_summary != NULL));
    RETURN_UNLESS_OK(options_read_break(&checked, options, &client->error));
    RETURN_UNLESS_OK(options_read_name(&checked_name, name, checked.name_length, client));
    return started(client,
                   breaks_begin(&client->observers, checked_name, &checked, on_summary, data));
}

redlock_status redlock_audit(redlock_client *client, redlock_advice_cb on_advice, void *data) {
    RETURN_UNLESS_OK(check_observer(client, on_advice != NULL));
    const uint64_t guard_ms = alarms_guard_ms(&client->alarms, &client->locks);
    return started(client, audit_begin(&client->observers, guard_ms, on_advice, data));
}

redlock_status redlock_copy_marks(redlock_client *client, uint32_t flags,
                                  redlock_finding_cb on_finding, void *data) {
    RETURN_UNLESS_OK(check_observer(client, on_finding != NULL));
    if ((flags & ~REDLOCK_FORGET_NODE_LISTS) != 0) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "a flag is unknown to this release");
    }
    return started(client,
                   marks_copy_begin(&client->observers, ALL_NODES, flags != 0, on_finding, data));
}

redlock_status redlock_init_nodes(redlock_client *client, uint32_t flags,
                                  redlock_finding_cb on_finding, void *data) {
    RETURN_UNLESS_OK(check_observer(client, on_finding != NULL));
    if ((flags & ~REDLOCK_INIT_AT_ONCE) != 0) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "a flag is unknown to this release");
    }
    return started(client, init_begin(&client->observers, flags != 0, on_finding, data));
}
