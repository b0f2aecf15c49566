/* The command line and the environment. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "duration.h"

static const char help[] =
    "Usage: redlock run [--ttl D] [--wait D] [--fence] [--max-hold D] NAME -- COMMAND...\n"
    "       redlock status [--json] NAME\n"
    "       redlock doctor [--json] [--ttl D] [--strict] [--ready [--wait D]]\n"
    "       redlock sweep [--json] PATTERN [--expire D]\n"
    "       redlock copy-marks [--forget-lists]\n"
    "\n"
    "Takes and looks at locks on a majority of independent Redis nodes.\n"
    "\n"
    "  run      Run COMMAND while holding NAME, and stop it if the lock is being lost.\n"
    "    --ttl D         how long the lock outlives a crash (10s)\n"
    "    --wait D        give up after this long (for ever); 0 tries once\n"
    "    --fence         pass a rising number in REDLOCK_FENCE\n"
    "    --max-hold D    stop COMMAND after this long\n"
    "  status   Show who has NAME on each node.\n"
    "  doctor   Check the nodes, and say what to fix.\n"
    "    --strict        fail on any warning\n"
    "    --ready         fail unless it is safe to take a node down; --wait D waits for that\n"
    "  sweep    List string keys that match PATTERN and never expire.\n"
    "    --expire D      give them this expiry\n"
    "  copy-marks\n"
    "           Give every node the highest fence marks, after a restart or a change of list.\n"
    "    --forget-lists  also end doctor's warnings of other node lists\n"
    "\n"
    "For all of them:\n"
    "  --nodes LIST            host:port, redis://, rediss:// or unix:// ($REDLOCK_NODES)\n"
    "  --restart-guard off|D   how long a node must be up to vote: the TTL, unless set here\n"
    "                          ($REDLOCK_RESTART_GUARD)\n"
    "  --prefix TEXT           put before every name ($REDLOCK_PREFIX)\n"
    "  --user NAME             ($REDLOCK_USER); the password comes from $REDLOCK_PASSWORD\n"
    "  --timeout D             for a round of replies (1s)\n"
    "  --drift N%              how far clock rates may differ (1%; $REDLOCK_DRIFT)\n"
    "  --tls-ca FILE, --tls-cert FILE, --tls-key FILE, --tls-server-name NAME, --tls-skip-verify\n"
    "  --verbose, --help, --version\n"
    "\n"
    "Durations have a unit: 500ms, 1.5s, 2m, 1h, 7d.\n"
    "Exit status: COMMAND's own, or 64 usage, 69 no quorum, 70 lock lost, 75 busy, 78 unsafe\n"
    "nodes (doctor), 126 or 127 COMMAND cannot be run.\n";

static const struct option options[] = {
    {"ttl", required_argument, NULL, 't'},
    {"wait", required_argument, NULL, 'w'},
    {"fence", no_argument, NULL, 'f'},
    {"max-hold", required_argument, NULL, 'm'},
    {"expire", required_argument, NULL, 'e'},
    {"json", no_argument, NULL, 'j'},
    {"ready", no_argument, NULL, 'r'},
    {"strict", no_argument, NULL, 'Z'},
    {"forget-lists", no_argument, NULL, 'F'},
    {"drift", required_argument, NULL, 'D'},
    {"nodes", required_argument, NULL, 'N'},
    {"restart-guard", required_argument, NULL, 'G'},
    {"prefix", required_argument, NULL, 'P'},
    {"user", required_argument, NULL, 'U'},
    {"timeout", required_argument, NULL, 'T'},
    {"tls-ca", required_argument, NULL, 'A'},
    {"tls-cert", required_argument, NULL, 'C'},
    {"tls-key", required_argument, NULL, 'K'},
    {"tls-server-name", required_argument, NULL, 'S'},
    {"tls-skip-verify", no_argument, NULL, 'I'},
    {"verbose", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

/* The options that only some actions take. */
static const char particular[] = "twfmejrZF";

static const struct action {
    const char *name;
    int (*function)(const struct settings *settings);
    const char *operand;
    const char *takes;
} actions[] = {
    {"run", run, "NAME", "twfm"},          {"status", status, "NAME", "j"},
    {"doctor", doctor, NULL, "jtwrZ"},     {"sweep", sweep, "PATTERN", "je"},
    {"copy-marks", copy_marks, NULL, "F"},
};

#define REFUSE(...) (say(__VA_ARGS__), say("see redlock --help"), exit(EX_USAGE))

static void refuse_duration(const char *option, const char *text) {
    REFUSE("%s needs a duration with a unit, such as 500ms, 1.5s or 2m, not \"%s\"", option, text);
}

static uint64_t duration_of(const char *option, const char *text, bool may_be_zero) {
    uint64_t ms = 0;
    if (!duration_parse(text, &ms)) {
        refuse_duration(option, text);
    }
    if (ms == 0 && !may_be_zero) {
        REFUSE("%s must be more than 0", option);
    }
    return ms;
}

/* 0 for the default. */
static uint32_t drift_of(const char *text) {
    if (text == NULL || is_word(text, "")) {
        return 0;
    }
    char *unit = NULL;
    const double number = strtod(text, &unit);
    const double ppm = is_word(unit, "%") ? number * 1e4 : is_word(unit, "ppm") ? number : 0;
    if (!(ppm >= 1 && ppm <= 250000)) {
        REFUSE("--drift must be from 1ppm to 25%%, with its unit, as in 10%%, not \"%s\"", text);
    }
    return (uint32_t)(ppm + 0.999);
}

static void print_log_line(redlock_log_level level, const char *line, void *data) {
    (void)level, (void)data;
    say("%s", line);
}

/* `given` has each option's argument by its letter, "" for a flag, or NULL. */
static void apply(struct settings *settings, const char *const *given) {
    redlock_client_options *client = &settings->client;
    redlock_options *lock = &settings->lock;
    client->nodes = given['N'] != NULL ? given['N'] : getenv("REDLOCK_NODES");
    client->prefix = given['P'] != NULL ? given['P'] : getenv("REDLOCK_PREFIX");
    client->user = given['U'] != NULL ? given['U'] : getenv("REDLOCK_USER");
    client->password = getenv("REDLOCK_PASSWORD");
    client->timeout_ms = given['T'] != NULL ? duration_of("--timeout", given['T'], false) : 0;
    client->tls_ca_file = given['A'];
    client->tls_cert_file = given['C'];
    client->tls_key_file = given['K'];
    client->tls_server_name = given['S'];
    client->tls_skip_verify = given['I'] != NULL;
    client->on_log = given['v'] != NULL ? print_log_line : NULL;

    const char *guard = given['G'] != NULL ? given['G'] : getenv("REDLOCK_RESTART_GUARD");
    if (!guard_parse(guard, client)) {
        refuse_duration("the restart guard, unless off,", guard);
    }

    client->drift_ppm = drift_of(given['D'] != NULL ? given['D'] : getenv("REDLOCK_DRIFT"));

    settings->ready = given['r'] != NULL;
    settings->forgets_lists = given['F'] != NULL;
    settings->strict = given['Z'] != NULL;
    if (settings->action == doctor && given['w'] != NULL && !settings->ready) {
        REFUSE("doctor takes --wait only with --ready");
    }
    const char *wait = given['w'] != NULL ? given['w'] : settings->ready ? "0" : "forever";
    lock->wait_ms = is_word(wait, "forever") ? REDLOCK_FOREVER : duration_of("--wait", wait, true);
    lock->ttl_ms = given['t'] != NULL ? duration_of("--ttl", given['t'], false) : DEFAULT_TTL_MS;
    if (lock->ttl_ms < REDLOCK_TTL_MIN_MS || lock->ttl_ms > REDLOCK_TTL_MAX_MS) {
        REFUSE("--ttl must be from 10 ms to 30 days");
    }
    lock->max_hold_ms = given['m'] != NULL ? duration_of("--max-hold", given['m'], false) : 0;
    lock->fence = given['f'] != NULL;
    lock->renew = true;
    settings->expire_ms = given['e'] != NULL ? duration_of("--expire", given['e'], false) : 0;
    settings->json = given['j'] != NULL;
    if (client->nodes == NULL) {
        REFUSE("no nodes: give --nodes or set REDLOCK_NODES");
    }
}

static const struct action *find_action(const char *name, const char *const *given) {
    if (given['h'] != NULL || (name != NULL && is_word(name, "help"))) {
        printf("%s", help);
        exit(EX_OK);
    }
    if (given['V'] != NULL) {
        printf("redlock %s\n", redlock_version());
        exit(EX_OK);
    }
    if (name == NULL) {
        (void)fputs(help, stderr);
        exit(EX_USAGE);
    }
    for (size_t i = 0; i < sizeof actions / sizeof actions[0]; i++) {
        if (is_word(name, actions[i].name)) {
            return &actions[i];
        }
    }
    REFUSE("\"%s\" is not run, status, doctor, sweep or copy-marks", name);
    return NULL;
}

void settings_read(struct settings *settings, int argc, char **argv) {
    *settings =
        (struct settings){.client = REDLOCK_CLIENT_OPTIONS_INIT, .lock = REDLOCK_OPTIONS_INIT};
    const char *given[128] = {0};
    const char *words[3] = {0};
    size_t word_count = 0;
    /* With "-", words that are not options come as option 1, and parsing stops at "--". */
    for (int letter = 0;
         word_count < 3 && (letter = getopt_long(argc, argv, "-hv", options, NULL)) != -1;) {
        if (letter == '?') {
            say("see redlock --help");
            exit(EX_USAGE);
        }
        *(letter == 1 ? &words[word_count++] : &given[letter]) = optarg != NULL ? optarg : "";
    }
    const struct action *action = find_action(words[0], given);
    for (const struct option *option = options; option->name != NULL; option++) {
        if (given[option->val] != NULL && strchr(particular, option->val) != NULL &&
            strchr(action->takes, option->val) == NULL) {
            REFUSE("%s does not take --%s", action->name, option->name);
        }
    }

    /* A name that starts with a dash comes after a "--" of its own. */
    char **rest = argv + optind;
    const bool runs = action->function == run;
    if (words[1] == NULL && rest[0] != NULL &&
        (!runs || (rest[1] != NULL && strcmp(rest[1], "--") == 0))) {
        words[1] = rest[0];
        rest += runs ? 2 : 1;
    }
    if (runs && (words[1] == NULL || words[2] != NULL || rest[0] == NULL)) {
        REFUSE("run needs NAME -- COMMAND");
    }
    if (!runs &&
        ((words[1] != NULL) != (action->operand != NULL) || words[2] != NULL || rest[0] != NULL)) {
        REFUSE("%s takes %s%s", action->name, action->operand != NULL ? "one " : "only options",
               action->operand != NULL ? action->operand : "");
    }
    settings->action = action->function;
    settings->operand = words[1];
    settings->command = rest;
    apply(settings, given);
}
