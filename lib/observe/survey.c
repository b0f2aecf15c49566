#include "observe/survey.h"

#include <stdlib.h>
#include <string.h>

#include "api/options.h"
#include "protocol/errors.h"

enum visit_state { TO_ASK, ASKED, TO_REPORT, VISITED };

/* A survey's progress on one node. */
struct visit {
    enum visit_state state;
    redlock_finding finding;
    struct fault fault;
    uint64_t cursor;
    struct span *keys; /* one page of a sweep, with their bytes behind them */
    size_t key_count;
};

struct survey {
    struct topic topic;
    redlock_client *client;
    struct list in_client;
    enum op op;
    uint32_t expire_ms;
    redlock_finding_cb on_finding;
    void *data;
    char key[2 * PREFIX_MAX + REDLOCK_NAME_MAX]; /* a pattern has its prefix escaped */
    struct visit visits[];
};

static redlock_status start(redlock_client *client, enum op op, struct span name,
                            uint64_t expire_ms, redlock_finding_cb on_finding, void *data) {
    if (on_finding == NULL) {
        return refuse(&client->error, REDLOCK_BAD_ARGUMENT, "the callback is NULL");
    }
    const uint32_t nodes = client->core.roster.count;
    struct survey *survey = calloc(1, sizeof *survey + nodes * sizeof(struct visit));
    if (survey == NULL) {
        return refuse(&client->error, REDLOCK_NO_MEMORY, "no memory to ask the nodes");
    }
    const struct span prefix = client->keyspace.prefix;
    size_t length = 0;
    for (size_t i = 0; i < prefix.length; i++) {
        if (op == OP_SWEEP && strchr("*?[]\\", prefix.bytes[i]) != NULL) {
            survey->key[length++] = '\\';
        }
        survey->key[length++] = prefix.bytes[i];
    }
    memcpy(survey->key + length, name.bytes, name.length);
    survey->topic = (struct topic){.references = 1, .key = {survey->key, length + name.length}};
    survey->client = client;
    survey->op = op;
    survey->expire_ms = (uint32_t)expire_ms;
    survey->on_finding = on_finding;
    survey->data = data;
    list_init(&survey->in_client);
    list_append(&client->surveys, &survey->in_client);
    client_wake(client);
    return REDLOCK_OK;
}

redlock_status redlock_inspect(redlock_client *client, const char *name, size_t name_length,
                               redlock_finding_cb on_finding, void *data) {
    struct span checked;
    redlock_status status = client_check_open(client);
    if (status == REDLOCK_OK) {
        status = options_read_name(&checked, name, name_length, &client->keyspace, &client->error);
    }
    return status == REDLOCK_OK ? start(client, OP_INSPECT, checked, 0, on_finding, data) : status;
}

redlock_status redlock_sweep(redlock_client *client, const char *pattern, uint64_t expire_ms,
                             redlock_finding_cb on_finding, void *data) {
    redlock_error *error = &client->error;
    redlock_status status = client_check_open(client);
    if (status == REDLOCK_OK && expire_ms != 0) {
        status = options_check_ttl("expiry", expire_ms, error);
    }
    if (status != REDLOCK_OK) {
        return status;
    }
    const size_t length = pattern == NULL ? 0 : strnlen(pattern, REDLOCK_NAME_MAX + 1);
    if (length == 0 || length > REDLOCK_NAME_MAX) {
        return refuse(error, REDLOCK_BAD_ARGUMENT, "the pattern must have 1 to %d bytes",
                      REDLOCK_NAME_MAX);
    }
    if (client->keyspace.prefix.length == 0 && strchr("*?[", pattern[0]) != NULL) {
        return refuse(error, REDLOCK_BAD_ARGUMENT,
                      "the pattern must start with a literal prefix, as in \"lock:*\", or it would "
                      "match keys that are not locks");
    }
    return start(client, OP_SWEEP, (struct span){pattern, length}, expire_ms, on_finding, data);
}

static bool take_inspection(struct visit *visit, struct reply reply) {
    const struct value *numbers = reply.values + 1;
    for (size_t i = 0; i + 1 < reply.count; i++) {
        if (numbers[i].type != VALUE_INTEGER || numbers[i].integer < 0) {
            return false;
        }
    }
    if (reply.count != 5 || numbers[0].integer >= REDLOCK_KEY_UNKNOWN) {
        return false;
    }
    visit->finding.state = (redlock_key_state)numbers[0].integer;
    visit->finding.ttl_ms = (uint64_t)numbers[1].integer;
    visit->finding.waiters = (uint64_t)numbers[2].integer;
    visit->finding.holder = (uint64_t)numbers[3].integer;
    return true;
}

static bool take_page(const struct survey *survey, struct visit *visit, struct reply reply) {
    if (reply.count < 2 || !span_to_number(reply.values[1].text, UINT64_MAX, &visit->cursor)) {
        return false;
    }
    const struct value *keys = reply.values + 2;
    const size_t count = reply.count - 2;
    size_t size = count * sizeof(struct span);
    for (size_t i = 0; i < count; i++) {
        if (keys[i].text.length < survey->client->keyspace.prefix.length) {
            return false;
        }
        size += keys[i].text.length;
    }
    visit->finding.state = REDLOCK_KEY_NO_EXPIRY;
    visit->finding.ttl_ms = survey->expire_ms;
    visit->keys = malloc(size + 1);
    if (visit->keys == NULL) {
        fault_set(&visit->fault, REDLOCK_NODE_NO_MEMORY, "no memory for its keys");
        return true;
    }
    char *bytes = (char *)(visit->keys + count);
    for (size_t i = 0; i < count; i++) {
        visit->keys[i] = (struct span){bytes, keys[i].text.length};
        bytes = mempcpy(bytes, keys[i].text.bytes, keys[i].text.length);
    }
    visit->key_count = count;
    return true;
}

bool survey_take(struct topic *topic, uint32_t node, struct reply reply) {
    struct survey *survey = CONTAINER_OF(topic, struct survey, topic);
    struct visit *visit = &survey->visits[node];
    if (visit->state != ASKED) {
        return true;
    }
    if (reply.values->type == VALUE_ERROR) {
        fault_from_error(&visit->fault, reply.values->text);
    } else if (!reply_is_flat_array(reply) ||
               !(survey->op == OP_INSPECT ? take_inspection(visit, reply)
                                          : take_page(survey, visit, reply))) {
        return false;
    }
    visit->state = TO_REPORT;
    return true;
}

static void tell(const struct survey *survey, struct visit *visit, struct span key) {
    const size_t prefix_length = survey->client->keyspace.prefix.length;
    visit->finding.name = key.bytes + prefix_length;
    visit->finding.name_length = key.length - prefix_length;
    survey->on_finding(&visit->finding, REDLOCK_OK, survey->data);
}

static void report(const struct survey *survey, struct visit *visit, uint32_t node) {
    const bool failed = visit->fault.cause != REDLOCK_NODE_OK;
    if (failed) {
        visit->finding =
            (redlock_finding){.state = REDLOCK_KEY_UNKNOWN, .cause = visit->fault.cause};
    }
    visit->finding.node = node;
    visit->finding.detail = visit->fault.detail;
    if (survey->op == OP_INSPECT) {
        tell(survey, visit, survey->topic.key);
    } else if (failed) {
        tell(survey, visit, survey->client->keyspace.prefix);
    }
    for (size_t i = 0; i < visit->key_count; i++) {
        tell(survey, visit, visit->keys[i]);
    }
    free(visit->keys);
    visit->keys = NULL;
    visit->key_count = 0;
    visit->state = failed || visit->cursor == 0 ? VISITED : TO_ASK;
}

static void ask(struct survey *survey, struct visit *visit, struct pipeline *pipeline) {
    if (!pipeline_make_room(pipeline, 1)) {
        fault_set(&visit->fault, REDLOCK_NODE_NO_MEMORY, "no memory to ask it");
        visit->state = TO_REPORT;
        return;
    }
    pipeline_push(pipeline, &(struct command){.topic = &survey->topic,
                                              .op = survey->op,
                                              .number = visit->cursor,
                                              .ttl_ms = survey->expire_ms});
    visit->state = ASKED;
}

/* Returns whether the node is done with. */
static bool advance_visit(struct survey *survey, uint32_t node) {
    redlock_client *client = survey->client;
    struct roster *roster = &client->core.roster;
    struct visit *visit = &survey->visits[node];
    if (visit->state <= ASKED && !nodeset_has(roster_expected(roster), node)) {
        const redlock_cause cause = roster->nodes[node].cause;
        fault_set(&visit->fault, cause, "%s", client->members[node].details[cause]);
        visit->state = TO_REPORT;
    }
    if (visit->state == TO_REPORT) {
        report(survey, visit, node);
    }
    if (client->state != CLIENT_OPEN) {
        visit->state = VISITED;
    } else if (visit->state == TO_ASK && nodeset_has(roster_expected(roster), node)) {
        ask(survey, visit, &roster->nodes[node].pipeline);
    }
    return visit->state == VISITED;
}

static redlock_status result_of(const struct survey *survey) {
    const struct roster *roster = &survey->client->core.roster;
    nodeset answered = 0;
    nodeset free_on = 0;
    FOR_EACH_NODE (node, roster->all) {
        const redlock_key_state state = survey->visits[node].finding.state;
        answered |= state != REDLOCK_KEY_UNKNOWN ? nodeset_of(node) : 0;
        free_on |= state == REDLOCK_KEY_FREE ? nodeset_of(node) : 0;
    }
    if (survey->client->state != CLIENT_OPEN) {
        return REDLOCK_CLOSED;
    }
    if (survey->op == OP_SWEEP) {
        return answered == roster->all ? REDLOCK_OK : REDLOCK_UNCONFIRMED;
    }
    if (!roster_is_quorum(roster, answered)) {
        return REDLOCK_NO_QUORUM;
    }
    return roster_is_quorum(roster, free_on) ? REDLOCK_OK : REDLOCK_BUSY;
}

void surveys_run(redlock_client *client) {
    /* Surveys that these callbacks start wait for the next turn. */
    const struct list *last = client->surveys.previous;
    struct list *link = client->surveys.next;
    for (bool more = !list_alone(&client->surveys); more;) {
        struct survey *survey = CONTAINER_OF(link, struct survey, in_client);
        bool done = true;
        FOR_EACH_NODE (node, client->core.roster.all) {
            done &= advance_visit(survey, node);
        }
        more = link != last;
        link = link->next;
        if (done) {
            list_remove(&survey->in_client);
            survey->on_finding(NULL, result_of(survey), survey->data);
            topic_drop(&survey->topic);
        }
    }
}

bool surveys_have_work(const redlock_client *client) {
    for (struct list *link = client->surveys.next; link != &client->surveys; link = link->next) {
        const struct survey *survey = CONTAINER_OF(link, struct survey, in_client);
        FOR_EACH_NODE (node, client->core.roster.all) {
            const enum visit_state state = survey->visits[node].state;
            if (state == TO_ASK || state == TO_REPORT || client->state != CLIENT_OPEN) {
                return true;
            }
        }
    }
    return false;
}
