/* The command line: its actions, and which options and operands each takes. */
#include <getopt.h>
#include <string.h>

#include "duration.h"
#include "settings.h"

static const char help[] =
    "Usage: redlock run [OPTION]... NAME... -- COMMAND...\n"
    "       redlock acquire [OPTION]... --save FILE NAME\n"
    "       redlock extend [--ttl D] FILE\n"
    "       redlock release FILE\n"
    "       redlock status [--json] NAME\n"
    "       redlock list [--json] [PATTERN]\n"
    "       redlock watch [--json] [--slots K] NAME\n"
    "       redlock break [--owner TEXT] [--force] NAME\n"
    "       redlock doctor [--json] [--ttl D] [--strict] [--ready [--wait D]]\n"
    "       redlock sweep [--json] PATTERN [--expire D]\n"
    "       redlock copy-marks [--forget-lists]\n"
    "\n"
    "Takes and looks at locks on a majority of independent Redis nodes.\n"
    "\n"
    "  run      Run COMMAND while holding every NAME, and stop it if the lock is being lost.\n"
    "    --ttl D             how long the lock outlives a crash (10s)\n"
    "    --wait D            give up after this long (for ever); 0 tries once\n"
    "    --fence             pass a rising number in REDLOCK_FENCE\n"
    "    --owner TEXT        what others are told of the holder (user@host:pid)\n"
    "    --min-hold D        keep the name closed until this long after it was taken\n"
    "    --quiet             say nothing of waiting, or of a lock that is busy\n"
    "    --busy-exit N       exit with N, and not 75, if the lock is busy\n"
    "    --shared            as a reader, beside other readers\n"
    "    --slots K           as one of K holders; REDLOCK_SLOT says which, from 0\n"
    "    --max-hold D        stop COMMAND after this long\n"
    "    --wait-children     keep the lock until all that COMMAND has started has ended\n"
    "    As in flock: -n, -w SECONDS, -s, -x, -E N, and NAME -c STRING.\n"
    "  acquire  Take NAME for one TTL, and save a receipt in FILE. It takes the first seven "
    "above.\n"
    "  extend   Keep the lock of FILE for one more TTL.\n"
    "  release  Give the lock of FILE up.\n"
    "  status   Show who has NAME, and what each node says.\n"
    "  list     Show every lock, or those that match the glob PATTERN.\n"
    "  watch    Show who has NAME, and then each change.\n"
    "  break    Take NAME from its holder. It frees when that lets go, or its time runs out.\n"
    "    --owner TEXT        only if this is its owner\n"
    "    --force             free it at once, at the risk of two holders\n"
    "  doctor   Check the nodes, and say what to fix.\n"
    "    --strict            fail on any warning\n"
    "    --ready             fail unless it is safe to take a node down; --wait D waits for that\n"
    "  sweep    List string keys that match PATTERN and never expire.\n"
    "    --expire D          give them this expiry\n"
    "  copy-marks\n"
    "           Give every node the highest fence marks, after a restart or a change of list.\n"
    "    --forget-lists      also end doctor's warnings of other node lists\n"
    "\n"
    "For all of them:\n"
    "  --nodes LIST            host:port, redis://, rediss:// or unix:// ($REDLOCK_NODES)\n"
    "  --restart-guard off|D   how long a node must be up to vote: the TTL, unless set here\n"
    "                          ($REDLOCK_RESTART_GUARD)\n"
    "  --prefix TEXT           put before every name ($REDLOCK_PREFIX)\n"
    "  --user NAME             ($REDLOCK_USER)\n"
    "  --password-file FILE    ($REDLOCK_PASSWORD_FILE); or else set $REDLOCK_PASSWORD\n"
    "  --timeout D             for a round of replies (1s)\n"
    "  --drift N%              how far clock rates may differ (1%; $REDLOCK_DRIFT)\n"
    "  --tls-ca FILE, --tls-cert FILE, --tls-key FILE, --tls-server-name NAME, --tls-skip-verify\n"
    "  --verbose, --help, --version\n"
    "\n"
    "Durations have a unit: 500ms, 1.5s, 2m, 1h30m, 7d.\n"
    "Exit status: COMMAND's own, or 64 usage, 69 no quorum, 70 lock lost, 75 busy, 78 unsafe\n"
    "nodes (doctor), 126 or 127 COMMAND cannot be run.\n";

static const char short_options[] = "-c:E:hnqsvw:x";

static const struct option options[] = {
    {"password", optional_argument, NULL,
     OPTION_PASSWORD}, /* or it would pass for --password-file */
    {"ttl", required_argument, NULL, OPTION_TTL},
    {"wait", required_argument, NULL, OPTION_WAIT},
    {"fence", no_argument, NULL, OPTION_FENCE},
    {"max-hold", required_argument, NULL, OPTION_MAX_HOLD},
    {"min-hold", required_argument, NULL, OPTION_MIN_HOLD},
    {"owner", required_argument, NULL, OPTION_OWNER},
    {"shared", no_argument, NULL, OPTION_SHARED},
    {"slots", required_argument, NULL, OPTION_SLOTS},
    {"quiet", no_argument, NULL, OPTION_QUIET},
    {"busy-exit", required_argument, NULL, OPTION_BUSY_EXIT},
    {"wait-children", no_argument, NULL, OPTION_WAIT_CHILDREN},
    {"save", required_argument, NULL, OPTION_SAVE},
    {"force", no_argument, NULL, OPTION_FORCE},
    {"expire", required_argument, NULL, OPTION_EXPIRE},
    {"json", no_argument, NULL, OPTION_JSON},
    {"ready", no_argument, NULL, OPTION_READY},
    {"strict", no_argument, NULL, OPTION_STRICT},
    {"forget-lists", no_argument, NULL, OPTION_FORGET_LISTS},
    {"drift", required_argument, NULL, OPTION_DRIFT},
    {"nodes", required_argument, NULL, OPTION_NODES},
    {"restart-guard", required_argument, NULL, OPTION_RESTART_GUARD},
    {"prefix", required_argument, NULL, OPTION_PREFIX},
    {"user", required_argument, NULL, OPTION_USER},
    {"password-file", required_argument, NULL, OPTION_PASSWORD_FILE},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"tls-ca", required_argument, NULL, OPTION_TLS_CA},
    {"tls-cert", required_argument, NULL, OPTION_TLS_CERT},
    {"tls-key", required_argument, NULL, OPTION_TLS_KEY},
    {"tls-server-name", required_argument, NULL, OPTION_TLS_SERVER_NAME},
    {"tls-skip-verify", no_argument, NULL, OPTION_TLS_SKIP_VERIFY},
    {"verbose", no_argument, NULL, OPTION_VERBOSE},
    {"help", no_argument, NULL, OPTION_HELP},
    {"version", no_argument, NULL, OPTION_VERSION},
    /* As flock spells them. */
    {"nonblock", no_argument, NULL, OPTION_NO_WAIT},
    {"exclusive", no_argument, NULL, OPTION_EXCLUSIVE},
    {"conflict-exit-code", required_argument, NULL, OPTION_BUSY_EXIT},
    {0},
};

#define TAKING                                                                                     \
    OPTION_TTL, OPTION_WAIT, OPTION_NO_WAIT, OPTION_WAIT_SECONDS, OPTION_FENCE, OPTION_OWNER,      \
        OPTION_MIN_HOLD, OPTION_QUIET, OPTION_BUSY_EXIT, OPTION_EXCLUSIVE

static const struct action {
    const char *name;
    int (*function)(const struct settings *settings);
    const char *operand;
    enum option_id takes[16]; /* besides those that all take */
} actions[] = {
    {"run",
     run,
     "NAME",
     {TAKING, OPTION_SHARED, OPTION_SLOTS, OPTION_MAX_HOLD, OPTION_WAIT_CHILDREN, OPTION_COMMAND}},
    {"acquire", acquire, "NAME", {TAKING, OPTION_SAVE}},
    {"extend", extend, "FILE", {OPTION_TTL}},
    {"release", release, "FILE", {0}},
    {"status", status, "NAME", {OPTION_JSON}},
    {"list", list, "PATTERN", {OPTION_JSON}},
    {"watch", watch, "NAME", {OPTION_JSON, OPTION_SLOTS}},
    {"break", break_lock, "NAME", {OPTION_OWNER, OPTION_FORCE}},
    {"doctor", doctor, NULL, {OPTION_JSON, OPTION_TTL, OPTION_WAIT, OPTION_READY, OPTION_STRICT}},
    {"sweep", sweep, "PATTERN", {OPTION_JSON, OPTION_EXPIRE}},
    {"copy-marks", copy_marks, NULL, {OPTION_FORGET_LISTS}},
};

static const struct action *find_action(const char *name, const char *const *given) {
    if (given[OPTION_HELP] != NULL || (name != NULL && is_word(name, "help"))) {
        printf("%s", help);
        exit(EX_OK);
    }
    if (given[OPTION_VERSION] != NULL) {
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
    REFUSE("\"%s\" is not run, acquire, extend, release, status, list, watch, break, doctor, sweep "
           "or copy-marks",
           name);
    return NULL;
}

static void check_option(const struct action *action, enum option_id id) {
    bool is_taken = id >= OPTION_DRIFT || id == OPTION_VERBOSE;
    for (const enum option_id *each = action->takes; *each != 0; each++) {
        is_taken |= *each == id;
    }
    const struct option *option = options;
    while (option->name != NULL && option->val != (int)id) {
        option++;
    }
    if (!is_taken && option->name != NULL) {
        REFUSE("%s does not take --%s", action->name, option->name);
    } else if (!is_taken) {
        REFUSE("%s does not take -%c", action->name, (int)id);
    }
}

static void add_operand(struct settings *settings, const char *word) {
    if (settings->operand_count == REDLOCK_GROUP_MAX) {
        REFUSE("at most %d names can be held together", REDLOCK_GROUP_MAX);
    }
    settings->operands[settings->operand_count++] = word;
}

/* `rest` is what follows the first "--". A name that starts with a dash comes between that and
 * another. */
static void read_command(struct settings *settings, char **rest, const char *script) {
    static char flag[] = "-c";
    static char *shell_command[] = {NULL, flag, NULL, NULL};
    if (script != NULL) {
        /* With more, "run NAME python3 -c CODE" would pass for a group and a script. */
        if (settings->operand_count != 1 || rest[0] != NULL) {
            REFUSE("run needs NAME -c STRING, or NAME -- COMMAND");
        }
        const char *shell = getenv("SHELL");
        shell_command[0] = (char *)(shell != NULL && shell[0] != '\0' ? shell : "/bin/sh");
        shell_command[2] = (char *)script;
        settings->command = shell_command;
        return;
    }
    if (settings->operand_count == 0 && rest[0] != NULL && rest[1] != NULL &&
        strcmp(rest[1], "--") == 0) {
        add_operand(settings, rest[0]);
        rest += 2;
    }
    if (settings->operand_count == 0 || rest[0] == NULL) {
        REFUSE("run needs NAME -- COMMAND");
    }
    settings->command = rest;
}

static void read_operand(struct settings *settings, const struct action *action, char **rest) {
    for (; *rest != NULL; rest++) {
        add_operand(settings, *rest);
    }
    const size_t wanted = action->operand != NULL;
    if (settings->operand_count > wanted ||
        (settings->operand_count < wanted && action->function != list)) {
        REFUSE("%s takes %s%s", action->name, wanted ? "one " : "only options",
               wanted ? action->operand : "");
    }
}

void settings_read(struct settings *settings, int argc, char **argv) {
    *settings =
        (struct settings){.client = REDLOCK_CLIENT_OPTIONS_INIT, .lock = REDLOCK_OPTIONS_INIT};
    const char *given[OPTIONS] = {0};
    const char *name = NULL;
    /* With "-", words that are not options come as option 1, and parsing stops at "--". */
    for (int id = 0; (id = getopt_long(argc, argv, short_options, options, NULL)) != -1;) {
        if (id == '?') {
            say("%ssee redlock --help",
                settings->operand_count > 1 ? "a command comes after NAME --; " : "");
            exit(EX_USAGE);
        } else if (id == OPTION_PASSWORD) {
            REFUSE("others can read a command line, so there is no --password; give "
                   "--password-file, or set REDLOCK_PASSWORD");
        } else if (id == 1 && name != NULL) {
            add_operand(settings, optarg);
        } else {
            *(id == 1 ? &name : &given[id]) = optarg != NULL ? optarg : "";
        }
    }
    const struct action *action = find_action(name, given);
    for (enum option_id id = 0; id < OPTIONS; id++) {
        if (given[id] != NULL) {
            check_option(action, id);
        }
    }
    settings->action = action->function;
    if (action->function == run) {
        read_command(settings, argv + optind, given[OPTION_COMMAND]);
    } else {
        read_operand(settings, action, argv + optind);
    }
    settings_apply(settings, given);
}
