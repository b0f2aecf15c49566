#include "client/finder.h"

#include <stdlib.h>

#include "base/jitter.h"
#include "quorum/birth.h"

#define POLL_NS NS_PER_S
#define SILENCE_NS (2 * NS_PER_S)

static_assert(POLL_NS + SILENCE_NS < HANDOVER_NS, "a word outlasts a connection that was dropped");

static const int64_t hurried_poll_ns = 250 * NS_PER_MS;
static const int64_t census_interval_ns = 10 * NS_PER_S;
static const int64_t backoff_min_ns = 50 * NS_PER_MS;
/* A referee that nobody has mentioned for so long is no longer one. */
static const int64_t memory_ns = 60 * NS_PER_S;

struct finder {
    struct finder_setup setup;
    bool is_shut;
    bool has_news;
    bool has_unsent;
    bool was_hurried;
    int64_t due_ns;
    int64_t heard_ns; /* the latest report of a referee */
    struct primary primaries[CLUSTER_VOTES];
    struct members members;
    struct member room[];
};

struct finder *finder_create(const struct finder_setup *setup) {
    const struct address *address = setup->address;
    const uint32_t count = address_referee_room(address);
    struct finder *finder = calloc(1, sizeof *finder + count * sizeof(struct member));
    if (finder == NULL) {
        return NULL;
    }
    finder->setup = *setup;
    finder->heard_ns = LONG_AGO;
    finder->members = (struct members){address->setup, address->tls, count, finder->room};
    for (uint32_t i = 0; i < address->seeds->count; i++) {
        members_add(&finder->members, &address->seeds->at[i])->is_seed = true;
    }
    for (uint32_t vote = 0; vote < CLUSTER_VOTES; vote++) {
        finder->primaries[vote].word_ns = LONG_AGO;
    }
    return finder;
}

void finder_destroy(struct finder *finder) {
    free(finder);
}

const struct primary *finder_primary(const struct finder *finder, uint32_t vote) {
    return &finder->primaries[vote];
}

/* ---- Connections */

static uint32_t connection_of(const struct finder *finder, const struct member *member) {
    return finder->setup.first_connection +
           (uint32_t)(member - finder->room) * CONNECTIONS_PER_NODE;
}

static struct member *member_with(struct finder *finder, uint32_t connection) {
    return &finder->room[(connection - finder->setup.first_connection) / CONNECTIONS_PER_NODE];
}

bool finder_has_connection(const struct finder *finder, uint32_t connection) {
    return connection >= finder->setup.first_connection &&
           connection < connection_of(finder, finder->room + finder->members.count);
}

static void note_news(struct finder *finder) {
    finder->has_news = true;
    finder->setup.host->ops->wake(finder->setup.host->context);
}

static void hang_up(struct finder *finder, struct member *member) {
    const struct host *host = finder->setup.host;
    host->ops->disconnect(host->context, connection_of(finder, member), false);
    if (member->inquiry != NULL) {
        inquiry_close(member->inquiry);
        member->inquiry = NULL;
    }
    member->state = MEMBER_DOWN;
}

/* What it has reported stays good for its time. */
static void fail(struct finder *finder, struct member *member, const struct fault *fault) {
    const struct inquiry *inquiry = member->inquiry;
    /* A sentinel that wants a login, and is given none of its own, is likely to share the group's.
     */
    const bool tries_data_login = inquiry != NULL && inquiry->needs_login &&
                                  !member->wants_data_login &&
                                  finder->setup.address->setup == SETUP_SENTINEL &&
                                  finder->setup.address->credentials.logs_in;
    member->wants_data_login = tries_data_login;
    if (inquiry != NULL && inquiry->report.is_outsider) {
        member->report = (struct report){.is_outsider = true};
    }
    if (!tries_data_login) {
        const int64_t backoff_ns = earlier(backoff_min_ns << member->failures, POLL_NS);
        member->failures += backoff_ns < POLL_NS;
        member->retry_ns =
            host_now_ns(finder->setup.host) + jitter_ns(finder->setup.jitter, backoff_ns);
        member->fault = *fault;
        member->is_tried = true;
    }
    hang_up(finder, member);
    note_news(finder);
}

static void on_member(void *context, const struct server *named) {
    struct finder *finder = context;
    members_mention(&finder->members, named, host_now_ns(finder->setup.host));
}

void finder_connected(struct finder *finder, uint32_t connection) {
    const struct finder_setup *setup = &finder->setup;
    struct member *member = member_with(finder, connection);
    const bool has_own_login = setup->address->setup == SETUP_SENTINEL && !member->wants_data_login;
    member->inquiry = inquiry_open(
        &setup->question, &member->address.place,
        has_own_login ? setup->sentinel_login : &setup->address->credentials, on_member, finder);
    if (member->inquiry == NULL) {
        fail(finder, member, &(struct fault){REDLOCK_NODE_NO_MEMORY, "no memory for a connection"});
        return;
    }
    member->state = MEMBER_OPEN;
    member->has_answered = false;
    member->asked_ns = member->census_ns = host_now_ns(setup->host);
    note_news(finder);
}

static void take_report(struct finder *finder, struct member *member) {
    const int64_t now_ns = host_now_ns(finder->setup.host);
    member->report = member->inquiry->report;
    member->reported_ns = member->asked_ns;
    member->id = member->report.id != 0 ? member->report.id : member->id;
    /* An answer that is too late to count deserves a second poll, unless that is one too. */
    member->is_tried |= member->has_answered || now_ns - member->asked_ns < HANDOVER_NS;
    member->has_answered = true;
    member->failures = 0;
    member->fault.cause = REDLOCK_NODE_OK;
    if (member->report.is_referee) {
        member->mentioned_ns = finder->heard_ns = now_ns;
    }
}

void finder_received(struct finder *finder, uint32_t connection, struct span bytes) {
    struct member *member = member_with(finder, connection);
    const bool was_waiting = inquiry_is_waiting(member->inquiry);
    struct fault fault;
    if (!inquiry_receive(member->inquiry, bytes, &fault)) {
        fail(finder, member, &fault);
    } else if (was_waiting && !inquiry_is_waiting(member->inquiry)) {
        if (!member->inquiry->needs_census) {
            take_report(finder, member);
        }
        note_news(finder);
    }
}

void finder_failed(struct finder *finder, uint32_t connection, const struct fault *fault) {
    fail(finder, member_with(finder, connection), fault);
}

/* ---- The turn */

static int64_t silence_limit_ns(const struct finder *finder, const struct member *member) {
    if (member->state != MEMBER_OPEN || !inquiry_is_waiting(member->inquiry)) {
        return NEVER;
    }
    return member->asked_ns + (member->has_answered ? SILENCE_NS : 2 * finder->setup.timeout_ns);
}

void finder_watch(struct finder *finder, int64_t now_ns) {
    FOR_EACH_MEMBER (member, &finder->members) {
        if (now_ns >= silence_limit_ns(finder, member)) {
            struct fault fault;
            fault_set(&fault, REDLOCK_NODE_SLOW, "no answer for %lld ms",
                      (long long)((now_ns - member->asked_ns) / NS_PER_MS));
            fail(finder, member, &fault);
        }
    }
}

static bool lacks_word(const struct finder *finder, int64_t now_ns) {
    bool lacks = false;
    for (uint32_t vote = 0; vote < finder->setup.question.votes; vote++) {
        lacks |= now_ns - finder->primaries[vote].word_ns > 2 * POLL_NS;
    }
    return lacks;
}

/* Returns whether it is still to be asked. A seed is kept for the day that nobody else answers. */
static bool review(struct finder *finder, struct member *member, bool is_searching) {
    /* By the others' time: if nobody answers at all, nobody is forgotten. */
    const bool is_forgotten = finder->heard_ns - member->mentioned_ns > memory_ns;
    const bool is_wanted = !members_has_twin(&finder->members, member) &&
                           (!is_forgotten || (member->is_seed && is_searching));
    if (!is_wanted) {
        if (member->state != MEMBER_DOWN) {
            hang_up(finder, member);
        }
        member->state = member->is_seed ? MEMBER_DOWN : MEMBER_NONE;
        member->report = (struct report){.is_outsider = member->report.is_outsider};
        member->fault.cause = REDLOCK_NODE_OK;
        member->is_tried = true;
    }
    return is_wanted;
}

static void send_output(struct finder *finder, struct member *member) {
    const struct host *host = finder->setup.host;
    const struct span bytes = output_unsent(&member->inquiry->output);
    const size_t sent =
        bytes.length > 0 ? host->ops->send(host->context, connection_of(finder, member), bytes) : 0;
    if (member->inquiry != NULL) {
        output_sent(&member->inquiry->output, sent);
    }
}

/* Returns when it next has to be run. */
static int64_t run_member(struct finder *finder, struct member *member, int64_t interval_ns,
                          bool is_searching, int64_t now_ns) {
    const struct host *host = finder->setup.host;
    if (member->state == MEMBER_DOWN && now_ns >= member->retry_ns) {
        member->state = MEMBER_CONNECTING;
        host->ops->connect(host->context, connection_of(finder, member), &member->address);
    }
    struct inquiry *inquiry = member->inquiry;
    if (inquiry != NULL && !inquiry_is_waiting(inquiry) && inquiry->output.length == 0 &&
        (inquiry->needs_census || now_ns >= member->asked_ns + interval_ns)) {
        const bool with_census =
            now_ns >= member->census_ns + (is_searching ? POLL_NS : census_interval_ns);
        inquiry_poll(inquiry, with_census);
        member->asked_ns = now_ns;
        member->census_ns = with_census ? now_ns : member->census_ns;
    }
    if (inquiry != NULL) {
        send_output(finder, member);
    }
    if (member->state != MEMBER_OPEN) {
        return member->state == MEMBER_DOWN ? member->retry_ns : NEVER;
    }
    return inquiry_is_waiting(member->inquiry) ? silence_limit_ns(finder, member)
                                               : member->asked_ns + interval_ns;
}

int64_t finder_run(struct finder *finder, bool is_hurried, int64_t now_ns) {
    if (finder->is_shut) {
        return NEVER;
    }
    /* A busy client has thousands of turns for each poll. */
    if (!finder->has_news && is_hurried == finder->was_hurried && now_ns < finder->due_ns &&
        !finder->has_unsent) {
        return finder->due_ns;
    }
    for (uint32_t vote = 0; vote < finder->setup.question.votes; vote++) {
        members_tally(&finder->members, vote, now_ns, &finder->primaries[vote]);
    }
    const bool is_searching = lacks_word(finder, now_ns);
    const int64_t interval_ns = is_hurried || is_searching ? hurried_poll_ns : POLL_NS;
    finder->has_news = finder->has_unsent = false;
    finder->was_hurried = is_hurried;
    finder->due_ns = now_ns + POLL_NS;
    FOR_EACH_MEMBER (member, &finder->members) {
        if (member->state != MEMBER_NONE && review(finder, member, is_searching)) {
            const int64_t due_ns = run_member(finder, member, interval_ns, is_searching, now_ns);
            finder->due_ns = earlier(finder->due_ns, due_ns);
            finder->has_unsent |= member->inquiry != NULL && member->inquiry->output.length > 0;
        }
    }
    return finder->has_news ? now_ns : finder->due_ns;
}

void finder_shut(struct finder *finder) {
    finder->is_shut = true;
    FOR_EACH_MEMBER (member, &finder->members) {
        if (member->state > MEMBER_DOWN) {
            hang_up(finder, member);
        }
    }
}
