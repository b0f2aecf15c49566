/* A node refuses a whole call if its ACL denies one of the keys that it declares. */
#include "timeline.h"

static void deny_on_all(const char *key) {
    for (uint32_t node = 0; node < world.node_count; node++) {
        node_deny(node, key);
    }
}

TEST(a_denied_name_fails_alone) {
    begin(3, 1);
    deny_on_all("secret");
    const struct actor *before = launch(A, "j", REDLOCK_OPTIONS(.fence = true));
    const struct actor *denied = launch(A, "secret", REDLOCK_OPTIONS(.fence = true));
    const struct actor *after = launch(A, "k", REDLOCK_OPTIONS(.fence = true));
    assert_status(outcome_of(denied), REDLOCK_BAD_CONFIG);
    assert_status(outcome_of(before), REDLOCK_OK);
    assert_status(outcome_of(after), REDLOCK_OK);
}

TEST(a_lock_works_where_only_its_own_key_is_allowed) {
    begin(3, 0);
    deny_on_all("k" QUEUE_SUFFIX);
    deny_on_all("k" STATE_SUFFIX);
    deny_on_all(MARKS_NAME);
    join(A, NULL);
    join(B, NULL);
    struct actor *a = START(A, .owner = "a", .renew = true);
    const struct actor *b = START(B, WAITING);
    pass_ms_with_one_holder(20000);
    assert_string_equal(a->events, "A");
    release(a);
    assert_in_range(delay_of(b), 0, 500);
}

TEST(a_lock_that_is_cancelled_is_not_taken_when_its_call_is_sent_again) {
    begin(1, 1);
    deny_on_all("secret");
    world.hosts[A].delay_ns[0] = 10 * NS_PER_MS;
    launch(A, "secret", REDLOCK_OPTIONS(.owner = "a"));
    struct actor *cancelled = launch(A, "j", REDLOCK_OPTIONS(.fence = true));
    launch(A, "secret", REDLOCK_OPTIONS(.fence = true));
    pass_ms(5);
    release(cancelled);
    pass_ms(200);
    assert_string_equal(node_look(&world, 0, "j").value, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(a_denied_name_fails_alone),
        TIMELINE(a_lock_works_where_only_its_own_key_is_allowed),
        TIMELINE(a_lock_that_is_cancelled_is_not_taken_when_its_call_is_sent_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
