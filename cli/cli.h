/* The redlock command. It uses the library's public API alone. */
#pragma once

#include <stdio.h>
#include <sysexits.h>

#include <redlock/redlock.h>

#define EXIT_BUSY EX_TEMPFAIL
#define EXIT_LOST EX_SOFTWARE

enum { DEFAULT_TTL_MS = 10000 };

struct settings {
    redlock_client_options client;
    redlock_options lock;
    uint64_t expire_ms;
    uint64_t extend_ms; /* 0 for the lock's own TTL */
    int busy_exit;
    bool json;
    bool quiet;
    bool ready;
    bool strict;
    bool force;
    bool forgets_lists;
    bool waits_for_children;
    const char *save;                        /* the file for a receipt */
    const char *operands[REDLOCK_GROUP_MAX]; /* names, a pattern or a file */
    size_t operand_count;
    char **command;
    int (*action)(const struct settings *settings);
};

/* usage.c. Exits for bad usage, --help and --version. */
void settings_read(struct settings *settings, int argc, char **argv);

/* Each returns the exit status. */
int run(const struct settings *settings);
int acquire(const struct settings *settings);
int extend(const struct settings *settings);
int release(const struct settings *settings);
int status(const struct settings *settings);
int list(const struct settings *settings);
int watch(const struct settings *settings);
int break_lock(const struct settings *settings);
int doctor(const struct settings *settings);
int sweep(const struct settings *settings);
int copy_marks(const struct settings *settings);

/* main.c */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
int exit_status_of(redlock_status status);

/* On the default loop. If it fails, it says why and exits. */
redlock_client *open_client(const redlock_client_options *options);

/* If the call was refused, this says why and exits. */
void check_call(redlock_client *client, redlock_status started);

/* The same, and then runs the loop until a callback of what was `started` gives end_call the
 * result. */
redlock_status await_call(redlock_client *client, redlock_status started);
void end_call(redlock_status result);
void close_client(redlock_client *client);
uint32_t node_count(redlock_client *client);
redlock_node_stats node_stats(redlock_client *client, uint32_t node);

/* Says why each node that is not usable is not. */
void explain_outage(redlock_client *client);

/* The width of the column of addresses. */
int address_width(redlock_client *client);

/* print.c. Both keep valid UTF-8, and let nothing through that a terminal would act on. The first
 * returns how many columns it took. */
int print_name(const char *bytes, size_t length);
void print_json_bytes(const char *bytes, size_t length);

/* Prints `before`, and the string in quotes. */
void print_json(const char *before, const char *string);

/* "250ms", "9.7s", "3h". */
struct duration_text {
    char text[24];
};
struct duration_text duration_text(uint64_t ms);
