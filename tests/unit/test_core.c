/* The core alone, as timelines on a fake clock: each test plays the nodes' part. */
#include <pthread.h>

#include "lock/lock.h"
#include "support/testing.h"

#define YES REDLOCK_NODE_OK
#define TAKEN REDLOCK_NODE_TAKEN
#define ABSENT REDLOCK_NODE_ABSENT
#define ACQUIRE(...) acquire(REDLOCK_OPTIONS(.ttl_ms = 10000, .margin_ms = 3333, __VA_ARGS__))
#define CORE_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

static struct core core;
static redlock_lock *lock;
static int64_t now_ns;
static uint64_t wall_us;
static char events[32];
static redlock_status completed;

static void on_event(redlock_lock *handle, redlock_event event, void *data) {
    (void)handle, (void)data;
    note_event(events, sizeof events, event);
}

static void turn(void) {
    struct notice notice;
    do {
        core_decide(&core, now_ns);
        while (core_next_notice(&core, now_ns, &notice)) {
            if (notice.on_event != NULL) {
                notice.on_event(notice.lock, notice.event, notice.data);
            } else {
                completed = notice.status;
            }
            if (notice.last) {
                core_forget(notice.lock);
                lock = NULL;
            }
        }
        core_dispatch(&core, now_ns, wall_us);
    } while (core_has_work(&core));
}

/* Time passes for a loop that is running. */
static void at_ms(int64_t ms) {
    while (core_deadline_ns(&core) <= ms * NS_PER_MS) {
        now_ns = core_deadline_ns(&core);
        turn();
    }
    now_ns = ms * NS_PER_MS;
}

static void admit(uint32_t node, const char *run_id, int64_t uptime_s) {
    uint32_t twin = 0;
    assert_true(roster_admit(&core.roster, node, run_id, uptime_s, now_ns, &twin));
}

static void start(uint32_t node_count) {
    core_init(&core, &(struct core_config){
                         .node_count = node_count, .drift_ppm = 10000, .timeout_ns = NS_PER_S});
}

static int setup(void **state) {
    (void)state;
    now_ns = 0;
    wall_us = 1000;
    events[0] = '\0';
    completed = REDLOCK_BAD_ARGUMENT;
    start(3);
    admit(0, "a", 3600);
    admit(1, "b", 3600);
    admit(2, "c", 3600);
    return 0;
}

static int teardown(void **state) {
    (void)state;
    if (lock != NULL) {
        core_close(&core);
        turn();
        core_forget(lock);
        lock = NULL;
    }
    core_destroy(&core);
    return 0;
}

static void acquire(const redlock_options *options) {
    lock = core_acquire(&core, span_of(""), span_of("k"), options, on_event, NULL, now_ns);
    turn();
}

static void release(void) {
    core_release(lock, NULL, NULL, now_ns);
    turn();
}

static const struct command *oldest(uint32_t node) {
    assert_true(core.roster.nodes[node].pipeline.count > 0);
    return pipeline_at(&core.roster.nodes[node].pipeline, 0);
}

/* The node's unanswered commands. */
static const char *asked(uint32_t node) {
    static const char *const names[] = {"set",  "fenced",  "claim",  "raise", "extend",
                                        "heal", "release", "ticket", "leave"};
    static char line[256];
    struct text text = TEXT_IN(line);
    const struct pipeline *pipeline = &core.roster.nodes[node].pipeline;
    for (uint32_t i = 0; i < pipeline->count; i++) {
        text_add(&text, "%s%s", i > 0 ? " " : "", names[pipeline_at(pipeline, i)->op]);
    }
    return line;
}

static void arrives(uint32_t node, redlock_cause cause, uint64_t number) {
    core_answer(&core, node, oldest(node), (struct answer){.cause = cause, .number = number});
    core.roster.nodes[node].pipeline.sent = 1;
    pipeline_shift(&core.roster.nodes[node].pipeline);
}

static void answer(uint32_t node, redlock_cause cause, uint64_t number) {
    arrives(node, cause, number);
    turn();
}

static void all_answer(redlock_cause cause, uint64_t number) {
    FOR_EACH_NODE (node, core.roster.all) {
        arrives(node, cause, number);
    }
    turn();
}

static int64_t left_ms(void) {
    return validity_left_ns(lock, now_ns) / NS_PER_MS;
}

TEST(wins_at_the_quorum_and_counts_validity_from_the_start) {
    ACQUIRE();
    at_ms(300);
    answer(0, YES, 0);
    assert_string_equal(events, "");
    assert_int_equal(left_ms(), 0);
    answer(2, YES, 0);
    assert_string_equal(events, "A");
    assert_int_equal(left_ms(), 10000 - 100 - 2 - 300);
}

TEST(an_even_number_of_nodes_needs_more_than_half) {
    start(4);
    FOR_EACH_NODE (node, core.roster.all) {
        admit(node, (char[]){(char)('a' + node), '\0'}, 3600);
    }
    ACQUIRE();
    answer(0, YES, 0);
    answer(1, YES, 0);
    assert_string_equal(events, "");
    answer(2, YES, 0);
    assert_string_equal(events, "A");
}

TEST(fails_once_a_quorum_is_impossible_and_cleans_up_behind_the_set) {
    ACQUIRE();
    answer(1, TAKEN, 0);
    answer(2, TAKEN, 0);
    assert_string_equal(events, "F");
    assert_status(lock->status, REDLOCK_BUSY);
    assert_string_equal(asked(0), "set release");
    assert_string_equal(asked(1), "");
}

TEST(a_quorum_after_the_validity_is_a_failure) {
    ACQUIRE();
    now_ns = 9898 * NS_PER_MS;
    all_answer(YES, 0);
    assert_string_equal(events, "F");
    assert_status(lock->status, REDLOCK_EXPIRED);
    assert_string_equal(asked(0), "release");
}

TEST(a_grant_that_runs_out_before_delivery_is_not_announced) {
    ACQUIRE();
    arrives(0, YES, 0);
    arrives(1, YES, 0);
    core_decide(&core, now_ns);
    now_ns = 10 * NS_PER_S;
    turn();
    assert_string_equal(events, "F");
    assert_status(lock->status, REDLOCK_EXPIRED);
}

TEST(a_round_ends_at_its_timeout) {
    ACQUIRE();
    answer(0, YES, 0);
    at_ms(999);
    assert_string_equal(events, "");
    at_ms(1000);
    assert_status(lock->status, REDLOCK_NO_QUORUM);
    assert_int_equal(lock->round.causes[1], REDLOCK_NODE_SLOW);
    assert_string_equal(asked(1), "set release");
}

TEST(a_silent_node_is_not_waited_for) {
    ACQUIRE();
    answer(0, YES, 0);
    answer(1, TAKEN, 0);
    core_node_silent(&core, 2);
    turn();
    assert_string_equal(events, "F");
    assert_status(lock->status, REDLOCK_BUSY);
}

TEST(without_a_quorum_nothing_is_sent) {
    core_node_down(&core, 0, REDLOCK_NODE_UNREACHABLE);
    core_node_down(&core, 1, REDLOCK_NODE_UNREACHABLE);
    ACQUIRE();
    assert_status(lock->status, REDLOCK_NO_QUORUM);
    assert_string_equal(asked(2), "");
}

TEST(an_acquire_waits_for_the_first_connections) {
    start(3);
    ACQUIRE();
    admit(0, "a", 3600);
    at_ms(1500);
    assert_string_equal(asked(0), "");
    admit(1, "b", 3600);
    turn();
    assert_string_equal(asked(2), "set");
    admit(2, "c", 0);
    answer(0, YES, 0);
    answer(2, YES, 0);
    assert_string_equal(events, "");
    answer(1, YES, 0);
    assert_int_equal(left_ms(), 9898);
}

TEST(an_unconfirmed_delete_survives_a_lost_connection) {
    ACQUIRE();
    answer(0, YES, 0);
    answer(1, YES, 0);
    release();
    core_node_down(&core, 2, REDLOCK_NODE_UNREACHABLE);
    assert_string_equal(asked(2), "release");
    answer(0, YES, 0);
    core_node_down(&core, 1, REDLOCK_NODE_UNREACHABLE);
    turn();
    assert_status(completed, REDLOCK_UNCONFIRMED);
}

TEST(uptime_is_taken_less_its_rounding) {
    start(1);
    admit(0, "a", 10);
    ACQUIRE();
    assert_status(lock->status, REDLOCK_RESTARTED);
    assert_int_equal(roster_guard_end_ns(&core.roster, 1, 10 * NS_PER_S), NS_PER_S + 1);
}

TEST(another_server_or_role_starts_the_guard_again) {
    at_ms(5000);
    admit(0, "a", 3605);
    admit(1, "promoted", 9999);
    core_node_down(&core, 2, REDLOCK_NODE_REPLICA);
    core_node_down(&core, 2, REDLOCK_NODE_UNREACHABLE);
    admit(2, "c", 3605);
    assert_true(core.roster.nodes[0].born_ns < 0);
    assert_int_equal(core.roster.nodes[1].born_ns, now_ns);
    assert_int_equal(core.roster.nodes[2].born_ns, now_ns);
}

TEST(a_server_keeps_one_vote_while_its_entry_is_down) {
    uint32_t twin = 9;
    core_node_down(&core, 0, REDLOCK_NODE_UNREACHABLE);
    assert_false(roster_admit(&core.roster, 2, "a", 3600, now_ns, &twin));
    assert_int_equal(twin, 0);
}

TEST(warns_and_then_loses_with_no_answers) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(6564);
    assert_string_equal(events, "A");
    at_ms(6565);
    assert_string_equal(events, "AR");
    at_ms(9897);
    assert_string_equal(events, "ARL");
    all_answer(YES, 0);
    assert_int_equal(left_ms(), 0);
}

TEST(a_stalled_loop_never_revives_a_lock) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    now_ns = 9900 * NS_PER_MS;
    all_answer(YES, 0);
    assert_string_equal(events, "AL");
}

TEST(a_lock_that_another_thread_saw_run_out_stays_lost) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    assert_int_equal(validity_left_ns(lock, 9900 * NS_PER_MS), 0);
    all_answer(YES, 0);
    assert_string_equal(events, "AL");
}

TEST(late_renewals_do_not_shrink_the_margin) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    for (int i = 0; i < 1000; i++) {
        now_ns = core_deadline_ns(&core) + 10 * NS_PER_MS;
        turn();
        assert_int_equal(left_ms(), 9898 - 3334 - 10);
        now_ns += 10 * NS_PER_MS;
        all_answer(YES, 0);
        assert_int_equal(left_ms(), 9898 - 10);
    }
    assert_string_equal(events, "A");
}

TEST(an_extension_never_shortens_the_validity) {
    ACQUIRE();
    all_answer(YES, 0);
    at_ms(1000);
    core_extend(lock, 100, NULL, NULL);
    turn();
    all_answer(YES, 0);
    assert_status(completed, REDLOCK_OK);
    assert_int_equal(left_ms(), 8898);
}

TEST(a_renewal_in_flight_does_not_answer_for_an_extend) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    core_extend(lock, 30000, NULL, NULL);
    all_answer(YES, 0);
    assert_int_equal(oldest(0)->ttl_ms, 30000);
    assert_status(completed, REDLOCK_BAD_ARGUMENT);
    all_answer(YES, 0);
    assert_status(completed, REDLOCK_OK);
}

TEST(a_failed_extend_does_not_hide_the_warning_behind_it) {
    ACQUIRE();
    all_answer(YES, 0);
    core_extend(lock, 10000, NULL, NULL);
    turn();
    now_ns = 7 * NS_PER_S;
    turn();
    assert_status(completed, REDLOCK_NO_QUORUM);
    assert_string_equal(events, "AR");
}

TEST(a_node_is_healed_after_every_round_that_finds_it_lacking) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    for (int64_t round = 1; round <= 2; round++) {
        at_ms(3400 * round);
        answer(0, YES, 0);
        answer(1, YES, 0);
        answer(2, ABSENT, 0);
        assert_string_equal(asked(2), "heal");
        answer(2, ABSENT, 0);
    }
}

/* Another thread's clock is past the validity, and that of the loop is not. */
static void *read_too_late(void *turn_of_reader) {
    for (atomic_int *ours = turn_of_reader; *ours >= 0;) {
        if (*ours == 1) {
            *ours = validity_left_ns(lock, 10 * NS_PER_S) == 0 ? 2 : 3;
        }
    }
    return NULL;
}

TEST(a_race_with_a_reader_never_revives_a_lock) {
    ACQUIRE();
    all_answer(YES, 0);
    atomic_int reader = 0;
    pthread_t thread;
    pthread_create(&thread, NULL, read_too_late, &reader);
    bool revived = false;
    for (const time_t end = time(NULL) + 2; !revived && time(NULL) < end;) {
        lock->holding.valid_until_ns = NS_PER_S;
        for (reader = 1; reader == 1;) {
            validity_prolong(lock, NS_PER_S, 0);
        }
        revived = reader == 2 && validity_left_ns(lock, 0) > 0;
    }
    reader = -1;
    pthread_join(thread, NULL);
    assert_false(revived);
}

TEST(a_young_node_does_not_count_for_an_extension) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    admit(2, "restarted", 0);
    at_ms(3400);
    answer(0, YES, 0);
    answer(2, YES, 0);
    assert_int_equal(left_ms(), 9898 - 3400);
}

TEST(a_healed_node_counts_from_the_next_round) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    answer(0, YES, 0);
    answer(2, ABSENT, 0);
    assert_string_equal(asked(2), "");
    assert_int_equal(left_ms(), 9898 - 3400);
    answer(1, YES, 0);
    assert_string_equal(asked(2), "heal");
}

TEST(a_lock_is_lost_as_soon_as_no_quorum_can_have_it) {
    ACQUIRE(.renew = true);
    all_answer(YES, 0);
    at_ms(3400);
    answer(0, ABSENT, 0);
    answer(1, ABSENT, 0);
    assert_string_equal(events, "AL");
    assert_string_equal(asked(0), "");
}

TEST(a_fence_takes_one_round_when_the_marks_are_below_it) {
    ACQUIRE(.fence = true);
    assert_int_equal(oldest(0)->number, 1001);
    answer(0, YES, 1000);
    answer(1, YES, 7);
    assert_string_equal(events, "A");
    assert_int_equal(lock->holding.fence, 1001);
}

TEST(a_higher_mark_takes_a_second_round) {
    ACQUIRE(.fence = true);
    answer(0, YES, 5000);
    answer(1, YES, 7);
    assert_string_equal(events, "");
    assert_string_equal(asked(1), "raise");
    answer(0, YES, 0);
    answer(1, YES, 0);
    assert_int_equal(lock->holding.fence, 5001);
}

TEST(the_second_round_counts_only_nodes_whose_mark_was_below) {
    ACQUIRE(.fence = true);
    answer(0, YES, 5000);
    answer(1, YES, 7);
    answer(2, YES, 5001);
    answer(2, YES, 0);
    answer(0, YES, 0);
    assert_string_equal(events, "");
    answer(1, ABSENT, 0);
    assert_string_equal(events, "F");
}

TEST(a_waiter_takes_a_ticket_and_claims_when_a_quorum_offers) {
    ACQUIRE(.wait_ms = REDLOCK_FOREVER);
    all_answer(TAKEN, 0);
    assert_string_equal(asked(0), "ticket");
    answer(0, YES, 4);
    answer(1, YES, 9);
    assert_int_equal(lock->topic.ticket, 10);
    arrives(2, YES, 0);
    all_answer(TAKEN, 5000);
    core_offered(&core, 0, span_of("k"));
    turn();
    assert_string_equal(asked(0), "");
    core_offered(&core, 2, span_of("k"));
    turn();
    all_answer(YES, 0);
    assert_string_equal(events, "A");
    assert_string_equal(asked(1), "leave");
}

TEST(offers_that_lead_nowhere_are_followed_ever_more_slowly) {
    ACQUIRE(.wait_ms = REDLOCK_FOREVER);
    all_answer(TAKEN, 0);
    all_answer(YES, 0);
    uint32_t claims = 0;
    for (int64_t ms = 0; ms < 5000; ms++) {
        for (at_ms(ms); asked(0)[0] != '\0' && claims < 1000; claims++) {
            core_offered(&core, 0, span_of("k"));
            core_offered(&core, 1, span_of("k"));
            all_answer(TAKEN, 0);
        }
    }
    assert_in_range(claims, 20, 55);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CORE_TEST(wins_at_the_quorum_and_counts_validity_from_the_start),
        CORE_TEST(an_even_number_of_nodes_needs_more_than_half),
        CORE_TEST(fails_once_a_quorum_is_impossible_and_cleans_up_behind_the_set),
        CORE_TEST(a_quorum_after_the_validity_is_a_failure),
        CORE_TEST(a_grant_that_runs_out_before_delivery_is_not_announced),
        CORE_TEST(a_round_ends_at_its_timeout),
        CORE_TEST(a_silent_node_is_not_waited_for),
        CORE_TEST(without_a_quorum_nothing_is_sent),
        CORE_TEST(an_acquire_waits_for_the_first_connections),
        CORE_TEST(an_unconfirmed_delete_survives_a_lost_connection),
        CORE_TEST(uptime_is_taken_less_its_rounding),
        CORE_TEST(another_server_or_role_starts_the_guard_again),
        CORE_TEST(a_server_keeps_one_vote_while_its_entry_is_down),
        CORE_TEST(warns_and_then_loses_with_no_answers),
        CORE_TEST(a_stalled_loop_never_revives_a_lock),
        CORE_TEST(a_lock_that_another_thread_saw_run_out_stays_lost),
        CORE_TEST(late_renewals_do_not_shrink_the_margin),
        CORE_TEST(an_extension_never_shortens_the_validity),
        CORE_TEST(a_renewal_in_flight_does_not_answer_for_an_extend),
        CORE_TEST(a_failed_extend_does_not_hide_the_warning_behind_it),
        CORE_TEST(a_node_is_healed_after_every_round_that_finds_it_lacking),
        CORE_TEST(a_race_with_a_reader_never_revives_a_lock),
        CORE_TEST(a_young_node_does_not_count_for_an_extension),
        CORE_TEST(a_healed_node_counts_from_the_next_round),
        CORE_TEST(a_lock_is_lost_as_soon_as_no_quorum_can_have_it),
        CORE_TEST(a_fence_takes_one_round_when_the_marks_are_below_it),
        CORE_TEST(a_higher_mark_takes_a_second_round),
        CORE_TEST(the_second_round_counts_only_nodes_whose_mark_was_below),
        CORE_TEST(a_waiter_takes_a_ticket_and_claims_when_a_quorum_offers),
        CORE_TEST(offers_that_lead_nowhere_are_followed_ever_more_slowly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
