/* When one node's refusal stops a quorum that needs a node which is a minute old. */
#include "client/client.h"
#include "rig.h"

static struct notes *begin_with_a_refuser_of_age(int64_t age_s) {
    reopen(REDLOCK_CLIENT_OPTIONS(.nodes = "a b c"));
    admit(0, "a", 60);
    admit(1, "b", 7200);
    admit(2, "c", age_s);
    return &client->scheduler.nodes.at[2].notes;
}

static bool is_opposed(void) {
    ACQUIRE();
    answer(2, TAKEN, 0);
    answer(0, YES, 0);
    answer(1, YES, 0);
    return strcmp(events, "A") != 0;
}

TEST(a_refusal_opposes_for_the_longest_ttl_that_is_noted) {
    begin_with_a_refuser_of_age(7200)->longest_ttl_ms = 50000;
    assert_false(is_opposed());
    begin_with_a_refuser_of_age(7200)->longest_ttl_ms = 70000;
    assert_true(is_opposed());
}

TEST(a_young_node_may_have_lost_its_notes) {
    begin_with_a_refuser_of_age(1800);
    assert_true(is_opposed());
}

TEST(notes_that_were_read_just_after_the_birth_may_have_changed) {
    begin_with_a_refuser_of_age(7200)->current_ns -= 59 * NS_PER_S;
    assert_true(is_opposed());
    begin_with_a_refuser_of_age(7200)->current_ns -= 55 * NS_PER_S;
    assert_false(is_opposed());
}

TEST(a_client_of_an_earlier_release_leaves_no_note) {
    begin_with_a_refuser_of_age(7200)->shows_witness = true;
    assert_true(is_opposed());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(a_refusal_opposes_for_the_longest_ttl_that_is_noted),
        RIGGED(a_young_node_may_have_lost_its_notes),
        RIGGED(notes_that_were_read_just_after_the_birth_may_have_changed),
        RIGGED(a_client_of_an_earlier_release_leaves_no_note),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
