#include "inside.h"
#include "story.h"

static void require(bool holds, const struct user *user, const char *problem) {
    if (!holds) {
        char line[200];
        struct text text = TEXT_IN(line);
        text_add(&text, "user %u of c%u: %s", user->id, user->host->index, problem);
        world_failed(line);
    }
}

static bool holds(const struct user *user) {
    return user->lock != NULL && !user->releasing && user->told_anything &&
           user->told != REDLOCK_FAILED && user->told != REDLOCK_LOST;
}

/* When, on the world's clock, so much time will have passed on the user's. */
static int64_t after_ms(const struct user *user, uint64_t ms) {
    return user->story->world.now_ns + ms_to_ns(ms) * 1000000 / (1000000 + user->host->fast_ppm);
}

/* A timer may be a moment late, and no more. */
static void check_warning(struct user *user, uint64_t remaining_ms) {
    const int64_t now_ns = user->story->world.now_ns;
    const uint64_t margin_ms = user->options.ttl_ms / 3;
    const bool in_step =
        user->told == REDLOCK_AT_RISK ? remaining_ms <= margin_ms : remaining_ms + 2 >= margin_ms;
    if (in_step || !user->story->undisturbed || user->closed) {
        user->overdue_ns = NEVER;
        return;
    }
    user->overdue_ns = earlier(user->overdue_ns, now_ns);
    require(now_ns - user->overdue_ns <= NS_PER_MS, user, "AT_RISK or RECOVERED is overdue");
}

static void check_backing(struct user *user, uint64_t remaining_ms) {
    struct story *story = user->story;
    const int64_t until_ns = after_ms(user, remaining_ms);
    /* The remaining time is rounded down, so a rise is more than a millisecond. */
    if (until_ns > user->valid_until_ns + NS_PER_MS + NS_PER_US) {
        char token[TOKEN_LENGTH + 1];
        const bool extended = user->valid_until_ns != 0;
        require(until_ns <= ledger_backed_until_ns(&story->ledger, inside_token(user->lock, token),
                                                   extended),
                user, "its validity is not backed by a quorum of old enough nodes");
        user->valid_until_ns = until_ns;
    }
}

static bool is_in_use(const struct story *story, const char *token) {
    char theirs[TOKEN_LENGTH + 1];
    for (const struct user *user = story->users; user < story->users + USERS; user++) {
        if (user->lock != NULL && !user->releasing &&
            strcmp(inside_token(user->lock, theirs), token) == 0) {
            return true;
        }
    }
    return false;
}

/* Once a node has answered all that a client had to say, it has only tokens that are in use. */
static void check_leftovers(struct story *story, uint32_t node, uint32_t name) {
    const char *token = ledger_token_on(&story->ledger, node, name);
    for (uint32_t i = 0; token != NULL && i < story->host_count; i++) {
        const redlock_client *client = story->world.hosts[i].client;
        if (inside_is_open(client) && inside_owns(client, token) &&
            inside_backlog(client, node) == 0 && !is_in_use(story, token)) {
            world_trace(&story->world, "n%u still has c%u's %s", node, i, lock_names[name]);
            world_failed("a token stayed behind after its release");
        }
    }
}

void users_check(struct world *world) {
    struct story *story = CONTAINER_OF(world, struct story, world);
    const struct user *holder[NAMES] = {0};
    for (struct user *user = story->users; user < story->users + USERS; user++) {
        if (user->lock == NULL) {
            continue;
        }
        const uint64_t remaining_ms = redlock_remaining_ms(user->lock);
        if (remaining_ms == 0) {
            user->seen_zero |= user->told_anything;
            require(!holds(user) || !story->undisturbed || user->closed || user->host->in_turn,
                    user, "its validity ended before it was told LOST");
            continue;
        }
        require(holds(user), user, "it has validity without holding the lock");
        require(!user->seen_zero, user, "its validity came back");
        require(holder[user->name] == NULL || story->leaky, user, "two holders are valid at once");
        holder[user->name] = user;
        check_backing(user, remaining_ms);
        check_warning(user, remaining_ms);
    }
    for (uint32_t node = 0; node < world->node_count; node++) {
        for (uint32_t name = 0; name < story->name_count && world->nodes[node].up; name++) {
            check_leftovers(story, node, name);
        }
    }
}

static void check_event(const struct user *user, redlock_event event) {
    const bool is_first = event == REDLOCK_ACQUIRED || event == REDLOCK_FAILED;
    require(!user->in_call, user, "a callback ran inside a call");
    require(!user->releasing, user, "an event came after the release");
    require(is_first ? !user->told_anything : holds(user), user, "an event came out of order");
    require(is_first || event == REDLOCK_LOST ||
                (event == REDLOCK_RECOVERED) == (user->told == REDLOCK_AT_RISK),
            user, "AT_RISK and RECOVERED did not take turns");
    const bool ended = event == REDLOCK_FAILED || event == REDLOCK_LOST;
    require(ended == (redlock_remaining_ms(user->lock) == 0), user,
            "the validity does not fit the event");
    require(!ended || redlock_lock_status(user->lock) != REDLOCK_OK, user, "an end has no reason");
    require(event != REDLOCK_FAILED || user->options.wait_ms != REDLOCK_FOREVER || user->closed,
            user, "a wait without a limit failed");
    require(event != REDLOCK_LOST || !user->extending, user, "an extend was never completed");
}

static void note_grant(struct user *user) {
    struct story *story = user->story;
    const uint64_t fence = redlock_fence(user->lock);
    require((fence != 0) == user->options.fence, user, "the fence does not fit the options");
    if (fence != 0) {
        char token[TOKEN_LENGTH + 1];
        require(fence > story->ledger.highest_fence[user->name] || story->leaky, user,
                "the fence did not rise");
        ledger_check_fence(&story->ledger, inside_token(user->lock, token), fence);
    }
    story->grant_order[story->grant_count++ % USERS] = user->id;
    story->tally->grants++;
}

static void on_event(redlock_lock *lock, redlock_event event, void *data) {
    static const char *const names[] = {"ACQUIRED", "FAILED", "AT_RISK", "RECOVERED", "LOST"};
    struct user *user = data;
    struct story *story = user->story;
    struct world *world = &story->world;
    if (world->tracing) {
        world_trace(world, "user %u of c%u gets %s, fence %llu: %s", user->id, user->host->index,
                    names[event], (unsigned long long)redlock_fence(lock), redlock_describe(lock));
    }
    require(lock == user->lock, user, "an event came for another handle");
    check_event(user, event);
    user->told_anything = true;
    user->told = event;
    story->tally->losses += event == REDLOCK_LOST;
    if (event == REDLOCK_ACQUIRED) {
        note_grant(user);
    }
    users_check(world);

    const int64_t ttl_ns = ms_to_ns(user->options.ttl_ms);
    if (story->holds_on) {
        return;
    }
    if (event == REDLOCK_ACQUIRED) {
        const bool brief = story->calm || world_draw(world, 2) == 0;
        user->next_ns = world->now_ns + world_draw(world, brief ? 5 * NS_PER_MS : 3 * ttl_ns);
    } else if (event == REDLOCK_FAILED || event == REDLOCK_LOST) {
        user->next_ns = world->now_ns + world_draw(world, ttl_ns / 4);
    }
    if (!story->calm && !user->host->crashed) {
        if (world->stall_odds != 0 && world_draw(world, 30) == 0) {
            host_stall(user->host, world_draw(world, world->stall_ns));
        }
        if (world_draw(world, 6) == 0) {
            user_act(user);
        }
    }
}

static void on_released(redlock_lock *lock, redlock_status status, void *data) {
    struct user *user = data;
    struct world *world = &user->story->world;
    world_trace(world, "user %u of c%u has released: %s", user->id, user->host->index,
                redlock_status_name(status));
    require(!user->in_call && user->releasing && lock == user->lock, user,
            "a release completed out of turn");
    require(status == REDLOCK_OK || status == REDLOCK_EXPIRED || status == REDLOCK_UNCONFIRMED,
            user, "a release has a status that it may not have");
    user->lock = NULL;
    user->next_ns =
        world->now_ns + world_draw(world, 2) * world_draw(world, ms_to_ns(user->options.ttl_ms));
}

static void on_extended(redlock_lock *lock, redlock_status status, void *data) {
    struct user *user = data;
    world_trace(&user->story->world, "user %u of c%u has extended: %s", user->id, user->host->index,
                redlock_status_name(status));
    require(!user->in_call && user->extending && !user->releasing && lock == user->lock, user,
            "an extend completed out of turn");
    require(status != REDLOCK_OK ||
                after_ms(user, redlock_remaining_ms(lock) + 1) >= user->promised_ns,
            user, "an extend succeeded, and did not reach its TTL");
    user->extending = false;
}

void user_acquire(struct user *user, uint32_t name, const redlock_options *options) {
    struct world *world = &user->story->world;
    *user = (struct user){.story = user->story,
                          .host = user->host,
                          .id = user->id,
                          .name = name,
                          .options = *options,
                          .next_ns = NEVER,
                          .overdue_ns = NEVER,
                          .in_call = true};
    world_trace(world, "user %u of c%u acquires %s: ttl %llu, wait %lld%s%s", user->id,
                user->host->index, lock_names[name], (unsigned long long)options->ttl_ms,
                (long long)options->wait_ms, options->renew ? ", renew" : "",
                options->fence ? ", fence" : "");
    const redlock_status status =
        redlock_acquire(user->host->client, lock_names[name], options, on_event, user, &user->lock);
    require(status == REDLOCK_OK, user, "an acquire was refused");
    user->in_call = false;
}

void user_release(struct user *user) {
    struct world *world = &user->story->world;
    world_trace(world, "user %u of c%u releases", user->id, user->host->index);
    user->in_call = user->releasing = true;
    user->next_ns = NEVER;
    const redlock_status status = redlock_release(user->lock, on_released, user);
    require(status == REDLOCK_OK || (status == REDLOCK_CLOSED && user->closed), user,
            "a release was refused");
    if (status == REDLOCK_CLOSED) {
        user->lock = NULL;
        user->next_ns = world->now_ns;
    }
    user->in_call = false;
}

static void acquire_at_random(struct user *user) {
    struct story *story = user->story;
    struct world *world = &story->world;
    const uint32_t name = (uint32_t)world_draw(world, story->name_count);
    const int64_t longest_ms = (int64_t)story->ttl_ms[name];
    const bool may_mix =
        story->client_options.restart_guard_ms != 0 || story->client_options.restart_guard_off;
    redlock_options options = REDLOCK_OPTIONS_INIT;
    options.ttl_ms = (uint64_t)(longest_ms - (may_mix ? world_draw(world, longest_ms / 2) : 0));
    const int64_t patience = world_draw(world, 3);
    options.wait_ms =
        patience == 2 ? REDLOCK_FOREVER : (uint64_t)(patience * world_draw(world, 3 * longest_ms));
    options.renew = world_draw(world, 2) == 0;
    options.fence = world_draw(world, 3) != 0;
    if (options.renew && world_draw(world, 4) == 0) {
        options.max_hold_ms = 1 + (uint64_t)world_draw(world, 2 * longest_ms);
    }
    user_acquire(user, name, &options);
    if (world_draw(world, 5) == 0) {
        const bool in_flight = world_draw(world, 2) == 0;
        user->next_ns = world->now_ns + world_draw(world, in_flight ? 3 * world->jitter_ns
                                                                    : ms_to_ns(options.ttl_ms));
    }
}

/* Calls that share a turn share a batch. */
static void bring_neighbours_along(const struct user *first) {
    struct story *story = first->story;
    for (struct user *user = story->users; story->bursts && user < story->users + USERS; user++) {
        if (user->host == first->host && user->lock == NULL) {
            acquire_at_random(user);
        }
    }
}

static void extend_at_random(struct user *user) {
    struct world *world = &user->story->world;
    const uint64_t ttl_ms =
        user->options.ttl_ms - (uint64_t)world_draw(world, (int64_t)user->options.ttl_ms / 2);
    world_trace(world, "user %u of c%u extends to %llu", user->id, user->host->index,
                (unsigned long long)ttl_ms);
    user->in_call = true;
    const redlock_status status = redlock_extend(user->lock, ttl_ms, on_extended, user);
    require(status == REDLOCK_OK || user->closed || redlock_remaining_ms(user->lock) == 0, user,
            "an extend was refused");
    user->in_call = false;
    user->extending = status == REDLOCK_OK;
    const uint64_t drift_ms = ttl_ms * user->story->client_options.drift_ppm / 1000000 + 3;
    user->promised_ns = after_ms(user, ttl_ms - drift_ms);
    user->next_ns = world->now_ns + world_draw(world, ms_to_ns(ttl_ms) * 3 / 2);
}

void user_act(struct user *user) {
    struct story *story = user->story;
    const redlock_client *client = user->host->client;
    if (user->lock == NULL) {
        user->next_ns = story->calm ? NEVER : story->world.now_ns + 50 * NS_PER_MS;
        if (!story->calm && inside_is_open(client)) {
            acquire_at_random(user);
            bring_neighbours_along(user);
        }
    } else if (holds(user) && !user->extending && !story->calm &&
               world_draw(&story->world, 3) == 0) {
        extend_at_random(user);
    } else if (!user->releasing) {
        user_release(user);
    }
}
