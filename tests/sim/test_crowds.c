/* Queues so long that their waiters, each in a client of its own, must spare the nodes. */
#include "timeline.h"

enum { CROWD = 3 * QUEUE_FRONT, HOLDER = CROWD, NODES = 3 };

static const redlock_options *const kinds[] = {
    REDLOCK_OPTIONS(WAITING, .ttl_ms = 600000),
    REDLOCK_OPTIONS(WAITING, .ttl_ms = 600000, .slots = 1),
    REDLOCK_OPTIONS(WAITING, .ttl_ms = 600000, .shared = true),
};

static struct actor *holder;
static struct actor *crowd[CROWD];

static void line_up(const redlock_options *kind) {
    holder = START(HOLDER, .ttl_ms = 600000, .slots = kind->slots);
    for (uint32_t host = 0; host < CROWD; host++) {
        crowd[host] = start(host, "k", kind);
    }
    pass_ms(2000);
}

static uint64_t polls[CROWD + 1];

static void count_poll(struct world *in, const struct deed *deed) {
    (void)in;
    polls[deed->wire->host->index] += deed->wire->node == 0;
}

static void count_polls_in_10_s(void) {
    memset(polls, 0, sizeof polls);
    world.after_deed = count_poll;
    pass_ms(10000);
}

TEST(only_the_front_of_a_queue_polls_often) {
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        begin(NODES, CROWD + 1);
        line_up(kinds[kind]);
        count_polls_in_10_s();
        for (uint32_t host = 0; host < CROWD; host++) {
            const uint64_t least = host < QUEUE_FRONT ? 39 : 9;
            assert_in_range(polls[host], least, 2 * least + 3);
        }
        teardown(NULL);
    }
}

TEST(a_crowd_is_served_in_order_and_at_once) {
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        begin(NODES, CROWD + 1);
        line_up(kinds[kind]);
        release(holder);
        const int64_t from_ms = now_ms();
        for (uint32_t host = 0; host < CROWD; host++) {
            pass_ms(1);
            /* An offer of a slot can overtake the release, and is then tried again. */
            assert_in_range(crowd[host]->events[0] == 'A' ? 0 : delay_of(crowd[host]), 0, 6);
            release(crowd[host]);
        }
        assert_in_range(now_ms() - from_ms, 0, 2 * CROWD);
        teardown(NULL);
    }
}

TEST(waiters_that_cannot_listen_poll_often_from_any_place) {
    begin(NODES, CROWD + 1);
    for (uint32_t node = 0; node < NODES; node++) {
        node_deny(node, "SUBSCRIBE");
    }
    line_up(kinds[0]);
    count_polls_in_10_s();
    assert_in_range(polls[CROWD - 1], 39, 81);
}

TEST(a_crowd_that_gets_no_offers_keeps_its_order) {
    begin(NODES, CROWD + 1);
    for (uint32_t node = 0; node < NODES; node++) {
        node_deny(node, "PUBLISH");
    }
    line_up(kinds[0]);
    release(holder);
    for (uint32_t host = 0; host < CROWD; host++) {
        assert_in_range(delay_of(crowd[host]), 0, 252);
        release(crowd[host]);
    }
}

TEST(the_last_of_a_crowd_notices_within_a_second_that_all_the_others_are_gone) {
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        begin(NODES, CROWD + 1);
        line_up(kinds[kind]);
        for (uint32_t host = 0; host < CROWD - 1; host++) {
            release(crowd[host]);
        }
        pass_ms(1);
        for (uint32_t node = 0; node < NODES; node++) {
            NODE_RUN(&world, node, "DEL", "k", "k#0");
        }
        assert_in_range(delay_of(crowd[CROWD - 1]), 0, FAR_POLL_MS + 2);
        teardown(NULL);
    }
}

/* No release comes to find them dead: the slot has expired, or readers keep the name. */
TEST(a_dead_crowd_holds_up_a_semaphore_or_a_reader_for_no_longer_than_one_waiter) {
    for (size_t kind = 1; kind < COUNT_OF(kinds); kind++) {
        begin(NODES, CROWD + 1);
        START(HOLDER, .ttl_ms = 600000, .slots = kinds[kind]->slots, .shared = kinds[kind]->shared);
        for (uint32_t host = 0; host < QUEUE_FRONT; host++) {
            START(host, WAITING, .slots = kinds[kind]->slots);
        }
        struct actor *last = start(QUEUE_FRONT, "k", kinds[kind]);
        for (uint32_t host = 0; host < QUEUE_FRONT; host++) {
            host_crash(&world.hosts[host]);
        }
        for (uint32_t node = 0; node < NODES; node++) {
            NODE_RUN(&world, node, "DEL", "k#0");
        }
        assert_in_range(delay_of(last), 0, TRIAL_MS + FAR_POLL_MS + 250);
        teardown(NULL);
    }
}

TEST(a_crowd_on_a_minority_of_the_nodes_slows_no_polls) {
    begin(NODES, CROWD + 1);
    START(HOLDER, .ttl_ms = 600000);
    node_crowd(&world, 0, "k" QUEUE_SUFFIX);
    /* The crowded node is among the first to answer. */
    world.hosts[A].delay_ns[2] = NS_PER_MS;
    START(A, WAITING);
    count_polls_in_10_s();
    assert_in_range(polls[A], 39, 81);
}

TEST(a_slot_that_is_released_before_a_slow_node_refuses_it_leaves_no_waiter) {
    begin(3, 2);
    struct actor *a = START(A, .slots = 1);
    struct actor *b = START(B, .slots = 1, WAITING);
    pass_ms(100);
    world.hosts[A].delay_ns[2] = 100 * NS_PER_MS;
    world.hosts[B].reply_delay_ns[2] = 20 * NS_PER_MS;
    release(a);
    assert_status(outcome_of(b), REDLOCK_OK);
    release(b);
    pass_ms(50);
    const char *queue = "k#1" POOL_SUFFIX QUEUE_SUFFIX;
    assert_lacks(NODE_RUN(&world, 2, "ZRANGE", queue, "0", "-1"), "+");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIMELINE(only_the_front_of_a_queue_polls_often),
        TIMELINE(a_crowd_is_served_in_order_and_at_once),
        TIMELINE(waiters_that_cannot_listen_poll_often_from_any_place),
        TIMELINE(a_crowd_that_gets_no_offers_keeps_its_order),
        TIMELINE(the_last_of_a_crowd_notices_within_a_second_that_all_the_others_are_gone),
        TIMELINE(a_dead_crowd_holds_up_a_semaphore_or_a_reader_for_no_longer_than_one_waiter),
        TIMELINE(a_crowd_on_a_minority_of_the_nodes_slows_no_polls),
        TIMELINE(a_slot_that_is_released_before_a_slow_node_refuses_it_leaves_no_waiter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
