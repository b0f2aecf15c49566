/* What a service needs beside the lock: heartbeats, a leader to follow, waiters by name, a history.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "summaries.h"

static void beat_for_ms(const struct actor *actor, int64_t ms) {
    for (const int64_t end_ms = now_ms() + ms; now_ms() < end_ms; pass_ms_with_one_holder(100)) {
        redlock_heartbeat(actor->lock);
    }
}

TEST(a_holder_that_hangs_gives_way) {
    static const char *const names[] = {"k", "j k"};
    for (size_t kind = 0; kind < COUNT_OF(names); kind++) {
        begin(3, 2);
        struct actor *a = start_all(
            A, names[kind], REDLOCK_OPTIONS(.ttl_ms = 3000, .renew = true, .heartbeat_ms = 500));
        struct actor *b = START(B, .ttl_ms = 3000, WAITING);
        beat_for_ms(a, 10000);
        assert_string_equal(a->events, "A");
        assert_in_range(delay_of(b), 2000, 3000 + 500 + 25);
        assert_string_equal(a->events, "ARL");
        assert_status(redlock_lock_status(a->lock), REDLOCK_NO_HEARTBEAT);
        assert_contains(redlock_describe(a->lock), "its heartbeats stopped");
        teardown(NULL);
    }
}

TEST(heartbeats_that_come_back_in_time_keep_the_lock) {
    begin(3, 1);
    struct actor *a = START(A, .ttl_ms = 3000, .renew = true, .heartbeat_ms = 500);
    pass_ms(2200);
    assert_string_equal(a->events, "AR");
    assert_status(redlock_lock_status(a->lock), REDLOCK_NO_HEARTBEAT);
    beat_for_ms(a, 5000);
    assert_string_equal(a->events, "ARV");
    assert_status(redlock_lock_status(a->lock), REDLOCK_OK);
}

static void watch_k(uint32_t host) {
    memset(&seen, 0, sizeof seen);
    assert_status(redlock_watch_holder(world.hosts[host].client, "k", 0, on_summary, NULL, NULL),
                  REDLOCK_OK);
    pass_ms(400);
}

TEST(followers_hear_of_a_new_owner_with_the_same_fence) {
    begin(3, 3);
    struct actor *a = START(A, .ttl_ms = 3000, .renew = true, .fence = true);
    watch_k(C);
    assert_int_equal(seen.latest.fence, 0);
    cut(A, 2, now_ms() + 700);
    assert_status(redlock_set_owner(a->lock, "10.0.0.1", NULL, NULL), REDLOCK_OK);
    pass_ms(400);
    assert_status(redlock_set_owner(a->lock, "10.0.0.2", NULL, NULL), REDLOCK_OK);
    pass_ms(5000);
    assert_string_equal(seen.log, "held ;held 10.0.0.1;held 10.0.0.2;");
    assert_int_equal(seen.latest.fence, redlock_fence(a->lock));
    assert_contains(node_look(&world, 2, "k").value, "10.0.0.2");
    assert_string_equal(a->events, "A");
}

TEST(a_group_s_label_has_the_fence_that_it_ends_up_with) {
    begin(3, 3);
    struct actor *a = start_all(A, "k l", REDLOCK_OPTIONS(.fence = true, .owner = "a"));
    watch_k(C);
    assert_int_equal(seen.latest.fence, redlock_fence(a->lock));
    assert_int_equal(seen.latest.group_size, 2);
}

static char receipt[REDLOCK_RECEIPT_SIZE];

static void keep_receipt(const char *text, redlock_status status, void *data) {
    (void)data;
    assert_status(status, REDLOCK_OK);
    span_copy(receipt, sizeof receipt, span_of(text));
}

static struct actor *hand_on(struct actor *from, uint32_t host, const char *owner) {
    assert_status(redlock_detach(from->lock, keep_receipt, NULL), REDLOCK_OK);
    from->lock = NULL;
    pass_ms(700);
    struct actor *to = actor_create();
    assert_status(redlock_adopt(world.hosts[host].client, receipt, REDLOCK_OPTIONS(.owner = owner),
                                actor_on_event, to, &to->lock),
                  REDLOCK_OK);
    pass_ms(700);
    assert_string_equal(to->events, "A");
    return to;
}

TEST(handing_a_lock_on_is_no_change_unless_its_owner_has_one) {
    begin(3, 3);
    struct actor *a = START(A, .fence = true, .owner = "a");
    const uint64_t fence = redlock_fence(a->lock);
    watch_k(C);
    a = hand_on(hand_on(a, B, NULL), A, "a");
    assert_string_equal(seen.log, "held a;");
    a = hand_on(a, B, "b");
    assert_string_equal(seen.log, "held a;held b;");
    assert_int_equal(seen.latest.fence, fence);
    release(a);
    START(B, .owner = "b");
    pass_ms(400);
    assert_string_equal(seen.log, "held a;held b;held b;");
}

static void keep_last(const redlock_summary *summary, redlock_status status, void *data) {
    (void)status;
    redlock_summary **kept = data;
    if (summary != NULL) {
        free(*kept);
        *kept = redlock_summary_copy(summary);
    }
}

static void expect_waiters(uint64_t count, uint32_t first, int64_t first_came_ms) {
    redlock_summary *summary = NULL;
    assert_status(redlock_who(world.hosts[A].client, "k", 0, keep_last, &summary), REDLOCK_OK);
    pass_ms(10);
    assert_int_equal(summary->waiters, count);
    assert_int_equal(summary->first_waiter_count,
                     earlier((int64_t)count, REDLOCK_FIRST_WAITERS_MAX));
    for (uint32_t i = 0; i < summary->first_waiter_count; i++) {
        const int64_t waited_ms = now_ms() - first_came_ms - 10 * (int64_t)i;
        assert_int_equal(strtol(summary->first_waiters[i]->owner + 1, NULL, 10), first + i);
        assert_in_range(summary->first_waiters[i]->waited_ms, waited_ms - 12, waited_ms);
    }
    free(summary);
}

TEST(a_summary_counts_waiters_and_names_the_first_in_order) {
    for (uint32_t slots = 0; slots <= 1; slots++) {
        enum { WAITERS = 53, CLIENTS = 4 };
        struct actor *waiters[WAITERS];
        begin(3, 1 + CLIENTS);
        struct actor *holder = START(A, .ttl_ms = 600000, .slots = slots);
        const int64_t came_ms = now_ms();
        for (uint32_t i = 0; i < WAITERS; i++) {
            char owner[16];
            (void)snprintf(owner, sizeof owner, "w%u", i);
            waiters[i] =
                START(1 + i % CLIENTS, WAITING, .ttl_ms = 600000, .slots = slots, .owner = owner);
            pass_ms(7);
        }
        pass_ms(1000);
        expect_waiters(WAITERS, 0, came_ms);
        release(holder);
        pass_ms(1000);
        expect_waiters(WAITERS - 1, 1, came_ms + 10);
        for (uint32_t i = WAITERS; i-- > 1;) {
            release(waiters[i]);
        }
        pass_ms(10);
        expect_waiters(0, 0, 0);
        release(waiters[0]);
        pass_ms(10);
        assert_null(node_leftover(&world, 0));
        teardown(NULL);
    }
}

static char history[512];

static void on_ending(const redlock_ending *ending, void *data) {
    (void)data;
    struct text text = text_in(history + strlen(history), sizeof history - strlen(history));
    text_add(&text, "%.*s %s %d %" PRIu64 " %" PRIu64 " %s %s;", (int)ending->name_length,
             ending->name, ending->owner, ending->fence != 0, (ending->wait_us + 50000) / 100000,
             (ending->hold_us + 50000) / 100000, redlock_outcome_name(ending->outcome),
             redlock_status_name(ending->status));
}

static void expect_history(const char *expected) {
    pass_ms(3);
    assert_string_equal(history, expected);
    history[0] = '\0';
}

/* Times are in tenths of a second. */
TEST(each_lock_s_end_is_reported_once) {
    begin(3, 1);
    host_open(&world.hosts[B], REDLOCK_CLIENT_OPTIONS(.owner = "b", .on_ending = on_ending));
    START(A, .ttl_ms = 500);
    struct actor *b = START(B, .wait_ms = 200);
    pass_ms(220);
    release(b);
    expect_history("k b 0 2 0 failed busy;");
    release(START(B, WAITING));
    expect_history("k b 0 0 0 cancelled ok;");
    b = start_all(B, "l k", REDLOCK_OPTIONS(WAITING, .fence = true));
    until_ms(900);
    release(b);
    expect_history("k b 1 3 4 released ok;");
    b = START(B, .ttl_ms = 1000, .slots = 2);
    pass_ms(1200);
    release(b);
    expect_history("k b 0 0 9 lost expired;");
    b = START(B, .owner = "");
    assert_status(redlock_detach(b->lock, keep_receipt, NULL), REDLOCK_OK);
    b->lock = NULL;
    expect_history("k  0 0 0 detached ok;");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_holder_that_hangs_gives_way),
        TIMELINE(heartbeats_that_come_back_in_time_keep_the_lock),
        TIMELINE(followers_hear_of_a_new_owner_with_the_same_fence),
        TIMELINE(a_group_s_label_has_the_fence_that_it_ends_up_with),
        TIMELINE(handing_a_lock_on_is_no_change_unless_its_owner_has_one),
        TIMELINE(a_summary_counts_waiters_and_names_the_first_in_order),
        TIMELINE(each_lock_s_end_is_reported_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
