#include "protocol/handshake.h"

#include <stdio.h>

#include "base/units.h"
#include "protocol/errors.h"
#include "scripts.h"

static void expect(struct handshake *handshake, enum handshake_step step) {
    handshake->steps |= UINT32_C(1) << step;
}

static const char *hint_for(const char *password) {
    const size_t length = strlen(password);
    if (length == 0) {
        return "; a user is given, and no password";
    }
    const char last = password[length - 1];
    return last == '\n'              ? "; the password ends in a newline"
           : last == '\r'            ? "; the password ends in a carriage return"
           : last <= ' ' && last > 0 ? "; the password ends in white space"
           : password[0] == ' '      ? "; the password starts with a space"
           : (last == '"' || last == '\'') && password[0] == last
               ? "; the password has quotes around it"
               : "";
}

void handshake_log_in(struct output *output, const struct credentials *credentials) {
    /* A user with no password is still that user, and not the default one. */
    const char *password = credentials->password != NULL ? credentials->password : "";
    if (credentials->user != NULL) {
        OUTPUT_WORDS(output, "AUTH", credentials->user, password);
    } else {
        OUTPUT_WORDS(output, "AUTH", password);
    }
}

void handshake_ask_health(struct handshake *handshake, struct output *output,
                          const struct keyspace *keyspace, const struct health_request *request) {
    struct health_request allowed = *request;
    allowed.hides_keys = handshake->hides_keys;
    allowed.reads_common_witness &= handshake->allows_common_witness;
    handshake->reads_common_witness = allowed.reads_common_witness;
    health_ask(output, keyspace, handshake->address->database, &allowed);
}

void handshake_start(struct handshake *handshake, struct output *output, const struct login *login,
                     const struct keyspace *keyspace, bool subscriber) {
    const struct credentials *credentials = &login->address->credentials;
    *handshake = (struct handshake){.address = login->address};
    if (credentials->logs_in) {
        handshake_log_in(output, credentials);
        handshake->login_hint =
            hint_for(credentials->password != NULL ? credentials->password : "");
        expect(handshake, STEP_AUTH);
    }
    if (!subscriber) {
        OUTPUT_WORDS(output, "HELLO", "2");
        expect(handshake, STEP_HELLO);
    }
    if (!subscriber && login->address->database != 0) {
        output_command(output, 2);
        output_word(output, span_of("SELECT"));
        output_number(output, login->address->database);
        expect(handshake, STEP_SELECT);
    }
    OUTPUT_WORDS(output, "CLIENT", "SETNAME", login->client_name);
    expect(handshake, STEP_NAME);
    if (subscriber) {
        OUTPUT_WORDS(output, "SUBSCRIBE", keyspace->channel);
        expect(handshake, STEP_SUBSCRIBE);
        return;
    }
    OUTPUT_WORDS(output, "PING");
    expect(handshake, STEP_PING);
    OUTPUT_WORDS(output, "EVAL", PROBE_LUA, "1", keyspace->marks_key);
    expect(handshake, STEP_PROBE);
    handshake_ask_health(handshake, output, keyspace, &login->health);
    handshake->steps |= HEALTH_STEPS;
    if (login->asks_durability) {
        OUTPUT_WORDS(output, "CONFIG", "GET", "*append*");
        expect(handshake, STEP_DURABILITY);
    }
}

static void keep(char *buffer, size_t size, struct span foreign) {
    struct text text = text_in(buffer, size);
    text_add_escaped(&text, foreign);
}

bool hello_shows_mode(struct reply reply, const char *wanted, const struct place *place,
                      struct fault *fault) {
    const struct span mode = reply_field(reply, "mode");
    char address[LABEL_SIZE];
    if (span_is(mode, wanted)) {
        return true;
    }
    struct text text = TEXT_IN(address);
    place_add(&text, place);
    if (span_is(mode, "cluster")) {
        return fault_set(fault, REDLOCK_NODE_CLUSTER,
                         "it runs in cluster mode; write redis+cluster://%s as the whole node list",
                         address);
    }
    if (span_is(mode, "sentinel")) {
        return fault_set(fault, REDLOCK_NODE_CLUSTER,
                         "it is a sentinel; write redis+sentinel://%s/NAME, with the group's name",
                         address);
    }
    return span_is(mode, "standalone")
               ? fault_set(fault, REDLOCK_NODE_CLUSTER,
                           "it is a standalone server, and not in %s mode; write redis://%s",
                           wanted, address)
               : fault_set(fault, REDLOCK_NODE_PROTOCOL, "it sent an unexpected reply to HELLO");
}

bool handshake_take_hello(struct handshake *handshake, struct reply reply, struct fault *fault) {
    struct server_facts *facts = &handshake->facts;
    char server[16];
    char version[24];
    keep(server, sizeof server, reply_field(reply, "server"));
    keep(version, sizeof version, reply_field(reply, "version"));
    keep(facts->role, sizeof facts->role, reply_field(reply, "role"));
    (void)snprintf(facts->version, sizeof facts->version, "%s %s", server, version);
    if (version[0] != '\0' && strverscmp(version, "6.2") < 0) {
        return fault_set(fault, REDLOCK_NODE_DENIED, "it is %s, and locks need Redis 6.2 or later",
                         facts->version);
    }
    const struct address *address = handshake->address;
    if (!hello_shows_mode(reply, address->setup == SETUP_CLUSTER ? "cluster" : "standalone",
                          &address->place, fault)) {
        return false;
    }
    return strcmp(facts->role, "master") == 0 ||
           fault_set(fault, REDLOCK_NODE_REPLICA, "it is a READONLY replica%s",
                     address->setup == SETUP_SERVER ? "; locks need independent primaries" : "");
}

bool handshake_take_health(struct handshake *handshake, enum handshake_step step,
                           struct reply reply) {
    struct health *health = &handshake->facts.health;
    const bool is_error = reply.values->type == VALUE_ERROR;
    if (step == STEP_HEALTH) {
        handshake->must_ask_again = is_error && error_denies_key(reply.values->text);
        handshake->hides_keys |= handshake->must_ask_again;
        /* A script that fails as a whole shows no witness, and no denial of it either. */
        *health = (struct health){.has_witness = true, .info = health->info};
        return is_error || health_read(health, handshake->address->database, reply);
    }
    (step == STEP_INFO ? info_read : info_read_commands)(
        &health->info, is_error ? span_of("") : reply.values->text);
    return is_error || reply.values->type == VALUE_STRING;
}

static void read_durability(struct server_facts *facts, struct reply settings) {
    const bool keeps = span_is(reply_field(settings, "appendonly"), "yes") &&
                       span_is(reply_field(settings, "appendfsync"), "always") &&
                       !span_is(reply_field(settings, "no-appendfsync-on-rewrite"), "yes");
    facts->durability = keeps ? DURABILITY_KEEPS_WRITES : DURABILITY_LOSES_WRITES;
}

static void note_denied(struct server_facts *facts, struct span command) {
    const size_t length = strlen(facts->denied);
    struct text text = {facts->denied, sizeof facts->denied, length};
    text_add(&text, "%s", length > 0 && command.length > 0 ? " " : "");
    text_add_escaped(&text, command);
}

bool facts_deny(const struct server_facts *facts, const char *command) {
    for (const char *word = facts->denied; *word != '\0'; word += strspn(word, " ")) {
        const size_t length = strcspn(word, " ");
        if (span_is((struct span){word, length}, command)) {
            return true;
        }
        word += length;
    }
    return false;
}

static bool take_error(struct handshake *handshake, enum handshake_step step, struct span error,
                       struct fault *fault) {
    struct fault said;
    fault_from_error(&said, error);
    *fault = said;
    /* Refusals of AUTH are put in our own words, since the server's might repeat the password. */
    if (said.cause == REDLOCK_NODE_AUTH) {
        return step == STEP_AUTH
                   ? fault_set(fault, said.cause,
                               "WRONGPASS: wrong user or password, or the user is off%s",
                               handshake->login_hint)
                   : fault_set(fault, said.cause, "NOAUTH: it wants a password");
    }
    if (fault_unfits_node(&said) || span_starts_with(error, "DENIED ")) {
        return false;
    }
    switch (step) {
    case STEP_AUTH:
        return fault_set(fault, REDLOCK_NODE_AUTH, "it refused AUTH; it may have no password set");
    case STEP_HELLO:
        return fault_set(fault, REDLOCK_NODE_DENIED,
                         "HELLO failed, so it may be older than Redis 6.2: %s", said.detail);
    case STEP_SELECT:
        return fault_set(fault, REDLOCK_NODE_DENIED, "SELECT failed: %s", said.detail);
    case STEP_PROBE:
        handshake->allows_common_witness = true;
        return error_denies_key(error) ||
               fault_set(fault, REDLOCK_NODE_DENIED,
                         "scripts do not run, so a lock could not be released: %s", said.detail);
    case STEP_SUBSCRIBE:
        return false;
    case STEP_NAME:
        note_denied(&handshake->facts, span_of("CLIENT|SETNAME"));
        break;
    case STEP_INFO:
        note_denied(&handshake->facts, span_of("INFO"));
        break;
    case STEP_DURABILITY:
        handshake->facts.durability = handshake->facts.health.info.lacks_append_only_file
                                          ? DURABILITY_LOSES_WRITES
                                          : DURABILITY_UNKNOWN;
        break;
    case STEP_PING:
    case STEP_HEALTH:
    case STEP_INFO_COMMANDS:
        break;
    }
    return true;
}

static bool read_probe(struct server_facts *facts, struct span denied, struct fault *fault) {
    note_denied(facts, denied);
    return (!facts_deny(facts, "MGET") && !facts_deny(facts, "DEL")) ||
           fault_set(fault, REDLOCK_NODE_DENIED,
                     "NOPERM: a lock could not be released without MGET and DEL; denied are %s",
                     facts->denied);
}

static bool take_step(struct handshake *handshake, enum handshake_step step, struct reply reply,
                      struct fault *fault) {
    const struct value *value = reply.values;
    const bool fits =
        (HEALTH_STEPS >> step & 1) == 0 || handshake_take_health(handshake, step, reply);
    if (value->type == VALUE_ERROR) {
        return take_error(handshake, step, value->text, fault);
    }
    bool expected = value->type == VALUE_STATUS;
    switch (step) {
    case STEP_HELLO:
        return handshake_take_hello(handshake, reply, fault);
    case STEP_PROBE:
        if (reply.count == 3) {
            handshake->allows_common_witness = value[2].integer == 1;
            return read_probe(&handshake->facts, value[1].text, fault);
        }
        expected = false;
        break;
    case STEP_HEALTH:
    case STEP_INFO:
    case STEP_INFO_COMMANDS:
        expected = fits;
        break;
    case STEP_DURABILITY:
        read_durability(&handshake->facts, reply);
        expected = value->type == VALUE_ARRAY;
        break;
    case STEP_SUBSCRIBE:
        expected = reply.count == 4 && span_is(value[1].text, "subscribe");
        break;
    case STEP_AUTH:
    case STEP_SELECT:
    case STEP_NAME:
    case STEP_PING:
        break;
    }
    return expected || fault_set(fault, REDLOCK_NODE_PROTOCOL, "it sent an unexpected greeting");
}

void handshake_take(struct handshake *handshake, struct reply reply) {
    assert(handshake->steps != 0);
    const enum handshake_step step = (enum handshake_step)__builtin_ctz(handshake->steps);
    handshake->steps &= handshake->steps - 1;
    struct fault fault;
    if (!take_step(handshake, step, reply, &fault) && handshake->fault.cause == REDLOCK_NODE_OK) {
        handshake->fault = fault;
    }
}
