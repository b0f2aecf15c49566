/* The rule of births, row by row. */
#include "quorum/ruling.h"
#include "support/testing.h"

#include "base/units.h"

#define NOW_MS INT64_C(1800000000000)

/* A record that fits SERVER, and is an hour old. Later fields of a row replace these. */
#pragma GCC diagnostic ignored "-Woverride-init"
#define RECORD(...)                                                                                \
    {                                                                                              \
        .nonce = 5, .is_settled = true, .written_ms = NOW_MS - 3600000,                            \
        .born_ms = NOW_MS - 3600000, .run_id = 7, __VA_ARGS__                                      \
    }
#define BARE                                                                                       \
    { .nonce = 5 }
#define SERVER(...)                                                                                \
    {                                                                                              \
        .is_shown = true, .hashed_run_id = 7, .uptime_s = 101, .shows_commands = true,             \
        .has_been_used = true, __VA_ARGS__                                                         \
    }
#define UNUSED(...) SERVER(.has_been_used = false, __VA_ARGS__)
#define NO_INFO                                                                                    \
    { 0 }
#define COMMON_INIT(...)                                                                           \
    RECORD(.cause = REDLOCK_AGE_INIT, .written_ms = NOW_MS - 60000, __VA_ARGS__)

enum outcome { FITS, NEEDS_NONCE, BORN };

#define BORN_NOW(why) BORN, REDLOCK_AGE_##why, 0
#define BORN_LATER BORN, REDLOCK_AGE_PROMOTION, -SUCCESSION_MS
#define BORN_AT_START BORN, REDLOCK_AGE_UPTIME, 100000
#define NEW BORN, REDLOCK_AGE_INIT, AGE_MAX_MS
#define STAYS FITS, REDLOCK_AGE_UPTIME, 0

/* clang-format off */
static const struct row {
    const char *name;
    enum outcome outcome;
    redlock_age_source cause;
    int64_t age_ms;
    struct health health;
    struct evidence evidence;
    bool keeps_copies;
} rows[] = {
    {"nothing has changed", STAYS, .health = {.record = RECORD(), .info = SERVER()}},
    {"the ledger is gone", NEEDS_NONCE, .health = {.info = SERVER()}},
    {"a busy server has no record", BORN_NOW(CONNECTION), .health = {.record = BARE, .info = SERVER()}},
    {"it has been flushed", BORN_NOW(DATA_LOSS), .health = {.record = BARE, .info = SERVER(.has_been_flushed = true)}},
    {"another run", BORN_NOW(UPTIME), .health = {.record = RECORD(.run_id = 8), .info = SERVER()}},
    {"another run of a server with replicas", BORN_LATER, .health = {.record = RECORD(.run_id = 8), .info = SERVER(), .peers.replicas = 1}},
    {"another database", BORN_NOW(DATA_LOSS), .health = {.record = RECORD(.database = 1), .info = SERVER()}},
    {"an earlier record is back", BORN_NOW(DATA_LOSS), .health = {.record = RECORD(), .info = SERVER()}, .evidence = {.is_refuted = true}},
    {"a birth far ahead", BORN_NOW(CLOCK), .health = {.record = RECORD(.written_ms = NOW_MS + 3501, .born_ms = NOW_MS + 3501), .info = SERVER()}},
    {"one that was still to come", BORN, REDLOCK_AGE_CLOCK, -SUCCESSION_MS,
     .health = {.record = RECORD(.written_ms = NOW_MS + 1, .born_ms = NOW_MS + 3501), .info = SERVER()}},
    {"a birth just ahead", STAYS, .health = {.record = RECORD(.born_ms = NOW_MS + 3500), .info = SERVER()}},
    {"a loss before a birth that is ahead", BORN, REDLOCK_AGE_DATA_LOSS, -2000,
     .health = {.record = BARE, .info = SERVER()}, .evidence = {.before = RECORD(.born_ms = NOW_MS + 2000)}},

    {"an unused server", BORN_AT_START, .health = {.record = BARE, .info = UNUSED()}},
    {"an unused server with a record", BORN_NOW(UPTIME), .health = {.record = RECORD(.run_id = 8), .info = UNUSED()}},
    {"an unused server that we knew", BORN_NOW(UPTIME), .health = {.record = BARE, .info = UNUSED()}, .evidence = {.before = RECORD(.run_id = 8)}},
    {"an unused replica", BORN_LATER, .health = {.record = BARE, .info = UNUSED(.former_id = 3)}},
    {"an unused server behind referees", BORN_LATER, .health = {.record = BARE, .info = UNUSED()}, .evidence = {.may_have_moved = true}},
    {"its commands were not read", BORN_NOW(CONNECTION), .health = {.record = BARE, .info = UNUSED(.shows_commands = false)}},

    {"a promotion", BORN_LATER, .health = {.record = RECORD(), .info = SERVER(.former_id = 3)}},
    {"the former id is cleared", STAYS, .health = {.record = RECORD(.former_id = 3), .info = SERVER()}},
    {"a higher epoch", BORN_LATER, .health = {.record = RECORD(.epoch = 1), .info = SERVER()}, .evidence = {.epoch = 3}},
    {"a lower epoch", BORN_LATER, .health = {.record = RECORD(.epoch = 3), .info = SERVER()}, .evidence = {.epoch = 1}},
    {"sentinels date a failover", BORN, REDLOCK_AGE_PROMOTION, 60000 - SUCCESSION_MS,
     .health = {.record = RECORD(.run_id = 8, .epoch = 1), .info = SERVER()}, .evidence = {.epoch = 2, .named_for_ms = 60000}},
    {"but not from before the start", BORN, REDLOCK_AGE_PROMOTION, 100000 - SUCCESSION_MS,
     .health = {.record = RECORD(.run_id = 8, .epoch = 1), .info = SERVER()}, .evidence = {.epoch = 2, .named_for_ms = 900000}},
    {"nor a record of this run", BORN_LATER, .health = {.record = RECORD(.epoch = 1), .info = SERVER()}, .evidence = {.epoch = 2, .named_for_ms = 60000}},
    {"nor one that is gone", BORN_LATER, .health = {.record = BARE, .info = SERVER()}, .evidence = {.epoch = 2, .named_for_ms = 60000}},
    {"a client with no sentinels", STAYS, .health = {.record = RECORD(.epoch = 3), .info = SERVER()}},

    {"an eviction", BORN_NOW(EVICTION), .health = {.record = RECORD(), .info = SERVER(.evictions = 1)}, .keeps_copies = true},
    {"a policy that may evict", BORN_NOW(EVICTION), .health = {.record = RECORD(), .info = SERVER(.may_evict = true)}, .keeps_copies = true},
    {"INFO is denied", BORN_NOW(EVICTION), .health = {.record = RECORD(), .info = NO_INFO}, .keeps_copies = true},
    {"INFO is denied, with copies", STAYS, .health = {.record = RECORD(.keeps_copies = true), .info = NO_INFO}},
    {"an eviction, with copies", STAYS, .health = {.record = RECORD(.keeps_copies = true), .info = SERVER(.evictions = 1)}},
    {"an eviction beside 1.2", BORN_NOW(EVICTION), .keeps_copies = true,
     .health = {.record = RECORD(.keeps_copies = true), .info = SERVER(.evictions = 1), .shows_witness = true}},
    {"copies are inherited", BORN_NOW(UPTIME), .keeps_copies = true,
     .health = {.record = RECORD(.run_id = 8, .keeps_copies = true), .info = SERVER()}},

    {"init", NEW, .health = {.record = RECORD(), .info = SERVER()}, .evidence = {.has_been_vouched = true}},
    {"init, and a loss since", BORN_NOW(UPTIME), .health = {.record = RECORD(.run_id = 8), .info = SERVER()}, .evidence = {.has_been_vouched = true}},
    {"a prefix's first ledger", NEW, .health = {.record = BARE, .info = SERVER(), .common = COMMON_INIT(), .first_nonce = 5}},
    {"a prefix's second ledger", BORN_NOW(CONNECTION), .health = {.record = BARE, .info = SERVER(), .common = COMMON_INIT(), .first_nonce = 4}},
    {"a ledger that init has found", NEW, .health = {.record = RECORD(), .info = SERVER(), .common = COMMON_INIT(), .first_nonce = 5}},
    {"a ledger from after its search", STAYS, .health = {.record = RECORD(), .info = SERVER(), .common = COMMON_INIT(), .first_nonce = 4}},
    {"a ledger from after init", STAYS, .health = {.record = RECORD(.written_ms = NOW_MS), .info = SERVER(), .common = COMMON_INIT(), .first_nonce = 5}},
    {"an init of another run", BORN_NOW(CONNECTION),
     .health = {.record = BARE, .info = SERVER(), .common = COMMON_INIT(.run_id = 8), .first_nonce = 5}},
    {"a first ledger beside 1.2", BORN_NOW(CONNECTION),
     .health = {.record = BARE, .info = SERVER(), .common = COMMON_INIT(), .first_nonce = 5, .shows_witness = true}},
};
/* clang-format on */

static void describe(struct text *text, const char *name, const struct row *row) {
    text_add(text, "%s: outcome %d", name, (int)row->outcome);
    if (row->outcome == BORN) {
        text_add(text, ", cause %d, age %lld ms, copies %d", (int)row->cause,
                 (long long)row->age_ms, row->keeps_copies);
    }
}

static struct ruling rule_on(struct health health, struct evidence evidence) {
    health.clock_us = NOW_MS * 1000;
    evidence.health = &health;
    return ruling_on(&evidence);
}

TEST(each_row_has_its_ruling) {
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        const struct ruling ruling = rule_on(row->health, row->evidence);
        const struct row found = {.outcome = ruling.replaces ? BORN
                                             : ruling.fits   ? FITS
                                                             : NEEDS_NONCE,
                                  .cause = ruling.record.cause,
                                  .age_ms = ruling.age_ms,
                                  .keeps_copies = ruling.record.keeps_copies};
        char lines[2][200];
        struct text texts[] = {TEXT_IN(lines[0]), TEXT_IN(lines[1])};
        describe(&texts[0], row->name, &found);
        describe(&texts[1], row->name, row);
        assert_string_equal(lines[0], lines[1]);
    }
}

/* Or clients would replace each other's records for ever. */
TEST(the_record_that_a_ruling_writes_fits) {
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        const struct ruling ruling = rule_on(row->health, row->evidence);
        struct health after = row->health;
        after.record = ruling.record;
        after.record.nonce = 6;
        after.record.written_ms = NOW_MS;
        after.record.born_ms = NOW_MS - ruling.age_ms;
        const struct ruling next = rule_on(after, (struct evidence){.epoch = row->evidence.epoch});
        assert_true(!ruling.replaces || (next.fits && !next.replaces));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_has_its_ruling),
        cmocka_unit_test(the_record_that_a_ruling_writes_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
