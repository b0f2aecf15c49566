/* What a connection says and checks before it carries anything else. */
#pragma once

#include "base/fault.h"
#include "net/address.h"
#include "protocol/health.h"

/* Redis refuses longer words from a client that has not logged in. */
enum { CREDENTIAL_MAX = 16384, CLIENT_NAME_MAX = 128 };

struct login {
    const struct address *address; /* which must outlast the handshake */
    const char *client_name;
    bool asks_durability;
    struct health_request health;
};

enum durability {
    DURABILITY_NOT_ASKED,
    DURABILITY_UNKNOWN,
    DURABILITY_LOSES_WRITES,
    DURABILITY_KEEPS_WRITES
};

/* What a server says of itself. All printable, and "" where it does not say. */
struct server_facts {
    char version[48];
    char role[16];
    char denied[128];
    enum durability durability;
    struct health health;
};

enum handshake_step {
    STEP_AUTH,
    STEP_HELLO,
    STEP_SELECT,
    STEP_NAME,
    STEP_PING,
    STEP_PROBE,
    STEP_HEALTH,
    STEP_INFO,
    STEP_INFO_COMMANDS,
    STEP_DURABILITY,
    STEP_SUBSCRIBE,
};

enum { HEALTH_STEPS = 1U << STEP_HEALTH | 1U << STEP_INFO | 1U << STEP_INFO_COMMANDS };

struct handshake {
    const struct address *address;
    uint32_t steps;             /* a bit for each that is still to be answered, the lowest first */
    const char *login_hint;     /* what may be wrong with the password, should it be refused */
    bool allows_common_witness; /* as far as the probe can tell */
    bool hides_keys;            /* as in a health request */
    bool reads_common_witness;  /* the latest health check does */
    bool must_ask_again;        /* it was refused for its keys */
    struct server_facts facts;
    struct fault fault; /* the first reason to refuse the node, or REDLOCK_NODE_OK */
};

/* Writes all the steps at once. None of them does harm if an earlier one fails. */
void handshake_start(struct handshake *handshake, struct output *output, const struct login *login,
                     const struct keyspace *keyspace, bool subscriber);

/* Takes the reply to the next step. It is over when no steps are left. */
void handshake_take(struct handshake *handshake, struct reply reply);

/* Writes a health check, with no key that the node is known to deny. */
void handshake_ask_health(struct handshake *handshake, struct output *output,
                          const struct keyspace *keyspace, const struct health_request *request);

/* Takes the reply to a step of a health check, which may be an error. False if it has the wrong
 * shape. */
bool handshake_take_health(struct handshake *handshake, enum handshake_step step,
                           struct reply reply);

/* Whether a reply to HELLO shows a primary of the sort that the address is for. */
bool handshake_take_hello(struct handshake *handshake, struct reply reply, struct fault *fault);

/* Whether it shows that mode. If not, the fault has the URL to write for that place. */
bool hello_shows_mode(struct reply reply, const char *wanted, const struct place *place,
                      struct fault *fault);

void handshake_log_in(struct output *output, const struct credentials *credentials);

bool facts_deny(const struct server_facts *facts, const char *command);
