/* Nodes that may evict, and keep a copy of each lock in their ledger. */
#include "timeline.h"

enum { NODES = 3, HOUR_MS = 3600000 };

static void begin_with_caches(void) {
    begin(NODES, 0);
    for (uint32_t node = 0; node < NODES; node++) {
        node_set(&world, node, "evicts", 1);
    }
    join(A, NULL);
    join(B, NULL);
    pass_ms(10);
}

static void evict(const char *key) {
    for (uint32_t node = 0; node < NODES; node++) {
        node_evict(&world, node, key);
    }
}

static void run_everywhere(const char *const *words) {
    for (uint32_t node = 0; node < NODES; node++) {
        node_run(&world, node, words);
    }
}

#define EVERYWHERE(...) run_everywhere((const char *const[]){__VA_ARGS__, NULL})

static struct saved {
    char receipt[REDLOCK_RECEIPT_SIZE];
    redlock_status status;
} saved;

static void on_receipt(const char *receipt, redlock_status status, void *data) {
    (void)data;
    saved.status = status;
    if (receipt != NULL) {
        span_copy(saved.receipt, sizeof saved.receipt, span_of(receipt));
    }
}

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    (void)lock, (void)data;
    saved.status = status;
}

static redlock_status result_of(redlock_status started) {
    assert_status(started, REDLOCK_OK);
    saved.status = REDLOCK_PENDING;
    while (saved.status == REDLOCK_PENDING) {
        pass_ms(1);
    }
    return saved.status;
}

static void save_for_an_hour(void) {
    struct actor *a = START(A, .ttl_ms = HOUR_MS);
    assert_status(result_of(redlock_detach(a->lock, on_receipt, NULL)), REDLOCK_OK);
    a->lock = NULL;
}

static redlock_status extend_saved(void) {
    return result_of(
        redlock_extend_receipt(world.hosts[A].client, saved.receipt, 0, on_receipt, NULL));
}

static redlock_status release_saved(void) {
    return result_of(
        redlock_release_receipt(world.hosts[A].client, saved.receipt, on_released, NULL));
}

TEST(an_evicted_lock_keeps_every_kind_of_taker_out_and_is_no_birth) {
    begin_with_caches();
    START(A);
    pause_until_ms(A, 99000);
    const redlock_options *const takers[] = {
        REDLOCK_OPTIONS(), REDLOCK_OPTIONS(.fence = true), REDLOCK_OPTIONS(.owner = "b"),
        REDLOCK_OPTIONS(.shared = true), REDLOCK_OPTIONS(.wait_ms = 500)};
    for (size_t i = 0; i < COUNT_OF(takers); i++) {
        evict("k");
        assert_status(outcome_of(start(B, "k", takers[i])), REDLOCK_BUSY);
    }
    assert_string_equal(start(B, "other", NULL)->events, "A");
}

TEST(a_copy_follows_each_renewal_and_goes_with_the_release) {
    begin_with_caches();
    struct actor *a = START(A, .renew = true);
    const struct actor *b = START(B, WAITING);
    for (int second = 0; second < 30; second++) {
        evict("k");
        pass_ms_with_one_holder(1000);
    }
    assert_string_equal(a->events, "A");
    evict("k");
    release(a);
    assert_in_range(delay_of(b), 0, 5);
}

TEST(a_saved_lock_outlives_its_eviction_for_its_hour) {
    begin_with_caches();
    save_for_an_hour();
    evict("k");
    pass_ms(30000);
    assert_status(outcome_of(START(B)), REDLOCK_BUSY);
    evict("k");
    assert_status(extend_saved(), REDLOCK_OK);
    evict("k");
    assert_status(release_saved(), REDLOCK_OK);
    assert_status(outcome_of(START(B)), REDLOCK_OK);
}

TEST(inside_the_guard_a_saved_lock_is_not_prolonged_and_can_be_released) {
    begin(NODES, 1);
    save_for_an_hour();
    for (uint32_t node = 0; node < NODES; node++) {
        node_save(node);
        node_kill(&world, node);
        node_start_from_snapshot(&world, node);
    }
    const int64_t last_ms = node_look(&world, 0, "k").last_ms;
    pass_ms(20000);
    assert_status(extend_saved(), REDLOCK_RESTARTED);
    assert_int_equal(node_look(&world, 0, "k").last_ms, last_ms);
    assert_status(release_saved(), REDLOCK_OK);
    pass_ms(5);
    assert_null(node_leftover(&world, 0));
}

TEST(a_set_of_readers_that_is_evicted_keeps_a_writer_out_for_the_reader_that_is_paused) {
    begin_with_caches();
    join(C, NULL);
    struct actor *awake = START(A, .shared = true, .ttl_ms = 3000, .renew = true);
    START(C, .shared = true);
    pause_until_ms(C, 99000);
    evict("k" STATE_SUFFIX);
    pass_ms(4000);
    assert_string_equal(awake->events, "A");
    release(awake);
    const struct actor *writer = START(B, WAITING);
    pass_ms_with_one_holder(5900);
    assert_string_equal(writer->events, "");
    assert_in_range(delay_of(writer), 0, 500);
}

static void ignore_summary(const redlock_summary *summary, redlock_status status, void *data) {
    (void)summary, (void)status, (void)data;
}

TEST(a_holder_whose_seal_is_evicted_is_lost_all_the_same) {
    begin_with_caches();
    const struct actor *a = START(A, .renew = true);
    assert_status(redlock_break(world.hosts[B].client, "k", NULL, ignore_summary, NULL),
                  REDLOCK_OK);
    pass_ms(100);
    evict("k");
    pass_ms(3000);
    assert_string_equal(a->events, "AL");
    assert_status(redlock_lock_status(a->lock), REDLOCK_BROKEN);
}

TEST(a_plain_set_on_an_evicted_key_does_not_replace_its_copy) {
    begin_with_caches();
    const struct actor *a = START(A, .renew = true);
    evict("k");
    EVERYWHERE("SET", "k", "AAAAAAAAAAAAAAAAAAAAAA--------1", "PX", "60000");
    pass_ms(15000);
    assert_string_equal(a->events, "A");
}

TEST(another_librarys_value_wins_over_a_copy) {
    begin_with_caches();
    const struct actor *a = START(A, .renew = true);
    EVERYWHERE("SET", "k", "theirs", "PX", "60000");
    pass_ms(3000);
    assert_string_equal(a->events, "AL");
    assert_contains(NODE_RUN(&world, 0, "GET", "k"), "theirs");
}

/* The only node begins to keep copies and grants A's lock, while B sleeps until just after this. */
static const struct actor *hold_behind_the_back_of_b(bool shared) {
    begin(1, 0);
    join(B, NULL);
    release(START(B));
    pause_until_ms(B, 15000);
    node_set(&world, 0, "evicts", 1);
    join(A, NULL);
    const struct actor *a = START(A, WAITING, .shared = shared, .renew = true);
    delay_of(a);
    until_ms(14999);
    return a;
}

TEST(a_vote_in_the_plain_form_is_void_once_the_node_keeps_copies) {
    hold_behind_the_back_of_b(false);
    node_evict(&world, 0, "k");
    const struct actor *b = launch(B, "k", NULL);
    pass_ms_with_one_holder(2000);
    assert_string_equal(b->events, "F");
}

TEST(a_reader_that_has_yet_to_learn_of_copies_does_not_take_an_evicted_key_for_free) {
    const struct actor *a = hold_behind_the_back_of_b(true);
    node_evict(&world, 0, "k");
    struct actor *b = launch(B, "k", REDLOCK_OPTIONS(.shared = true));
    assert_status(outcome_of(b), REDLOCK_OK);
    release(b);
    pass_ms(5);
    assert_status(outcome_of(START(B)), REDLOCK_BUSY);
    pass_ms(15000);
    assert_string_equal(a->events, "A");
}

TEST(a_reader_that_has_yet_to_learn_of_copies_prolongs_the_copy_with_the_key) {
    const struct actor *a = hold_behind_the_back_of_b(true);
    launch(B, "k", REDLOCK_OPTIONS(.shared = true, .ttl_ms = 60000));
    while (strstr(NODE_RUN(&world, 0, "ZCARD", "k" STATE_SUFFIX), ":2") == NULL) {
        world_run_until(&world, world.now_ns + NS_PER_MS / 100);
    }
    host_crash(&world.hosts[B]);
    node_evict(&world, 0, "k");
    pass_ms(15000);
    assert_string_equal(a->events, "A");
}

/* The only node loses its ledger and may no longer evict, while A sleeps until just after this. */
static const struct actor *hold_once_the_copies_have_ended(void) {
    begin(1, 0);
    node_set(&world, 0, "evicts", 1);
    join(A, NULL);
    release(START(A));
    pass_ms(5);
    pause_until_ms(A, 15000);
    node_set(&world, 0, "evicts", 0);
    NODE_RUN(&world, 0, "FLUSHDB");
    join(B, NULL);
    const struct actor *b = START(B, WAITING, .renew = true);
    delay_of(b);
    until_ms(14999);
    assert_false(node_record(&world, 0).keeps_copies);
    return b;
}

TEST(a_client_that_has_yet_to_learn_that_the_copies_have_ended_writes_none) {
    hold_once_the_copies_have_ended();
    launch(A, "plain", NULL);
    launch(A, "owned", REDLOCK_OPTIONS(.owner = "a"));
    const char *const names[][2] = {{"plain", COPY_MARK "plain"}, {"owned", COPY_MARK "owned"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        while (node_look(&world, 0, names[i][0]).last_ms == 0) {
            world_run_until(&world, world.now_ns + NS_PER_MS / 100);
        }
        assert_string_equal(NODE_RUN(&world, 0, "HGET", LEDGER_NAME, names[i][1]), "$-1\r\n");
    }
}

TEST(a_client_that_has_yet_to_learn_that_the_copies_have_ended_puts_none_back) {
    const struct actor *b = hold_once_the_copies_have_ended();
    NODE_RUN(&world, 0, "HSET", LEDGER_NAME, (COPY_MARK "k"),
             "9000000000000 AAAAAAAAAAAAAAAAAAAAAA--------1");
    launch(A, "k", NULL);
    pass_ms(15000);
    assert_string_equal(b->events, "A");
}

static char first_record[200];

static void write_the_first_record(struct world *unused, const struct deed *deed) {
    (void)unused;
    if (deed->is_copying) {
        world.after_deed = NULL;
        NODE_RUN(&world, 0, "HSET", LEDGER_NAME, "birth", first_record);
    }
}

TEST(a_vote_from_before_a_record_that_is_dated_back_is_void_for_it_has_no_copy) {
    begin(1, 0);
    node_set(&world, 0, "evicts", 1);
    join(A, NULL);
    inside_begin_noting(world.hosts[A].client);
    pass_ms(300);
    /* Another client has found the server unused, and replaces its nonce just after the vote. */
    const struct record record = node_record(&world, 0);
    (void)snprintf(first_record, sizeof first_record, "8 %lld %lld %d 1 0 %llu 0 0 0 ",
                   (long long)node_clock_ms(&world, 0), (long long)record.born_ms, record.cause,
                   (unsigned long long)record.run_id);
    NODE_RUN(&world, 0, "HSET", LEDGER_NAME, "birth", "7 ");
    world.after_deed = write_the_first_record;
    assert_status(outcome_of(START(A)), REDLOCK_RESTARTED);
    assert_status(outcome_of(START(A)), REDLOCK_OK);
}

TEST(an_evicted_lock_of_release_1_2_is_a_birth_and_only_once) {
    begin_with_caches();
    EVERYWHERE("SET", WITNESS_NAME, "1 ", "PX", "3600000");
    EVERYWHERE("SET", "k", "AAAAAAAAAAAAAAAAAAAAAA--------1", "PX", "10000");
    pass_ms(1100);
    evict("k");
    evict(WITNESS_NAME);
    join(C, NULL);
    struct actor *c = START(C, WAITING);
    assert_in_range(delay_of(c), 9900, 10100);
    release(c);
    evict("cached");
    assert_status(outcome_of(START(B)), REDLOCK_OK);
}

TEST(a_node_with_nothing_left_to_evict_renews_and_releases_and_grants_nothing) {
    begin_with_caches();
    struct actor *a = START(A, .renew = true);
    evict("k");
    for (uint32_t node = 0; node < NODES; node++) {
        node_set(&world, node, "is_full", 1);
    }
    pass_ms(15000);
    assert_string_equal(a->events, "A");
    assert_status(outcome_of(start(B, "other", NULL)), REDLOCK_NO_QUORUM);
    evict("k");
    release(a);
    pass_ms(5);
    assert_null(node_leftover(&world, 0));
}

TEST(names_that_look_like_the_ledgers_own_fields_harm_nothing) {
    begin_with_caches();
    const uint32_t nonce = node_record(&world, 0).nonce;
    const char *const names[] = {"17", "about", "birth"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        start(A, names[i], REDLOCK_OPTIONS(.fence = true));
        evict(names[i]);
        assert_status(outcome_of(start(B, names[i], NULL)), REDLOCK_BUSY);
    }
    assert_int_equal(node_record(&world, 0).nonce, nonce);
}

TEST(the_copies_of_holders_that_have_died_are_removed) {
    begin_with_caches();
    START(A);
    host_crash(&world.hosts[A]);
    assert_contains(NODE_RUN(&world, 0, "HGET", LEDGER_NAME, COPY_MARK "k"), "-----");
    pass_ms(45000);
    assert_string_equal(NODE_RUN(&world, 0, "HGET", LEDGER_NAME, COPY_MARK "k"), "$-1\r\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(an_evicted_lock_keeps_every_kind_of_taker_out_and_is_no_birth),
        TIMELINE(a_copy_follows_each_renewal_and_goes_with_the_release),
        TIMELINE(a_saved_lock_outlives_its_eviction_for_its_hour),
        TIMELINE(inside_the_guard_a_saved_lock_is_not_prolonged_and_can_be_released),
        TIMELINE(a_set_of_readers_that_is_evicted_keeps_a_writer_out_for_the_reader_that_is_paused),
        TIMELINE(a_holder_whose_seal_is_evicted_is_lost_all_the_same),
        TIMELINE(a_plain_set_on_an_evicted_key_does_not_replace_its_copy),
        TIMELINE(another_librarys_value_wins_over_a_copy),
        TIMELINE(a_vote_in_the_plain_form_is_void_once_the_node_keeps_copies),
        TIMELINE(a_reader_that_has_yet_to_learn_of_copies_does_not_take_an_evicted_key_for_free),
        TIMELINE(a_reader_that_has_yet_to_learn_of_copies_prolongs_the_copy_with_the_key),
        TIMELINE(a_client_that_has_yet_to_learn_that_the_copies_have_ended_writes_none),
        TIMELINE(a_client_that_has_yet_to_learn_that_the_copies_have_ended_puts_none_back),
        TIMELINE(a_vote_from_before_a_record_that_is_dated_back_is_void_for_it_has_no_copy),
        TIMELINE(an_evicted_lock_of_release_1_2_is_a_birth_and_only_once),
        TIMELINE(a_node_with_nothing_left_to_evict_renews_and_releases_and_grants_nothing),
        TIMELINE(names_that_look_like_the_ledgers_own_fields_harm_nothing),
        TIMELINE(the_copies_of_holders_that_have_died_are_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
