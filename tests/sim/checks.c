/* What must hold of the users and their locks after every step. */
#include "inside.h"
#include "story.h"

void user_require(bool holds, const struct user *user, const char *problem) {
    if (!holds) {
        char line[200];
        struct text text = TEXT_IN(line);
        text_add(&text, "user %u of c%u: %s", user->id, user->host->index, problem);
        world_failed(line);
    }
}

bool user_holds(const struct user *user) {
    return user->lock != NULL && !user->releasing && user->told_anything &&
           user->told != REDLOCK_FAILED && user->told != REDLOCK_LOST;
}

int64_t user_after_ms(const struct user *user, uint64_t ms) {
    return user->story->world.now_ns + ms_to_ns(ms) * 1000000 / (1000000 + user->host->fast_ppm);
}

/* A timer may be a moment late, and no more. */
static void check_warning(struct user *user, uint64_t remaining_ms) {
    const int64_t now_ns = user->story->world.now_ns;
    const uint64_t margin_ms =
        user->options.margin_ms != 0 ? user->options.margin_ms : user->options.ttl_ms / 3;
    const bool in_step =
        user->told == REDLOCK_AT_RISK ? remaining_ms <= margin_ms : remaining_ms + 2 >= margin_ms;
    if (in_step || !user->story->undisturbed || user->closed) {
        user->overdue_ns = NEVER;
        return;
    }
    user->overdue_ns = earlier(user->overdue_ns, now_ns);
    user_require(now_ns - user->overdue_ns <= NS_PER_MS, user, "AT_RISK or RECOVERED is overdue");
}

#define FOR_EACH_PART(part, user)                                                                  \
    for (uint32_t index = 0; index < inside_part_count((user)->lock, (user)->is_compound);         \
         index++)                                                                                  \
        for (const struct lock *(part) = inside_part((user)->lock, (user)->is_compound, index);    \
             (part) != NULL; (part) = NULL)

static uint32_t name_of(const struct lock *part) {
    uint32_t name = 0;
    while (name < NAMES - 1 && !inside_is_named(part, lock_names[name])) {
        name++;
    }
    return name;
}

static void check_backing(struct user *user, uint64_t remaining_ms) {
    struct story *story = user->story;
    struct oracle *oracle = &story->oracle;
    const int64_t until_ns = user_after_ms(user, remaining_ms);
    /* The remaining time is rounded down, so a rise is more than a millisecond. */
    const bool has_risen = until_ns > user->valid_until_ns + NS_PER_MS + NS_PER_US;
    FOR_EACH_PART (part, user) {
        char token[TOKEN_LENGTH + 1];
        oracle_note_validity(oracle, inside_token(part, token));
        if (has_risen) {
            /* An adoption ends with an extension. A compound's parts are granted and extended at
             * different times. */
            const bool extended = user->valid_until_ns != 0 || user->adopted_at != 0;
            const int64_t backed_ns =
                later(oracle_backed_until_ns(oracle, token, extended),
                      user->is_compound ? oracle_backed_until_ns(oracle, token, !extended) : 0);
            user_require(until_ns <= backed_ns, user,
                         "its validity is not backed by a quorum of old enough nodes");
        }
        user_require(!story->has_broken || until_ns <= story->free_by_ns[name_of(part)] ||
                         oracle_sealed_by(oracle, token) != oracle->breaks,
                     user, "it outlasts a break that has succeeded");
    }
    user->valid_until_ns = has_risen ? until_ns : user->valid_until_ns;
}

static bool is_in_use(const struct story *story, uint32_t host, const char *token) {
    char theirs[TOKEN_LENGTH + 1];
    for (const struct user *user = story->users; user < story->users + USERS; user++) {
        if (user->host->index != host || user->lock == NULL ||
            (user->releasing && !user->detaching)) {
            continue;
        }
        FOR_EACH_PART (part, user) {
            if (strcmp(inside_token(part, theirs), token) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* Once a node has answered all that a client had to say, it has only tokens that are in use. */
static void check_leftovers(struct story *story, uint32_t node, uint32_t name) {
    const char *token = NULL;
    for (uint32_t index = 0; (token = oracle_token_on(&story->oracle, node, name, index)) != NULL;
         index++) {
        for (uint32_t i = 0; token[0] != '\0' && i < story->host_count; i++) {
            const redlock_client *client = story->world.hosts[i].client;
            if (inside_is_open(client) && inside_owns(client, token) &&
                inside_backlog(client, node) == 0 && !is_in_use(story, i, token)) {
                world_trace(&story->world, "n%u still has c%u's %s", node, i, lock_names[name]);
                world_failed("a token stayed behind after its release");
            }
        }
    }
}

/* A bit for each name that it is to have, by what the API says. */
static uint32_t names_held(const struct user *user) {
    uint32_t slots = 0;
    for (uint32_t permit = 0; redlock_permit_slot(user->lock, permit) != REDLOCK_NO_SLOT;
         permit++) {
        slots |= 1U << redlock_permit_slot(user->lock, permit);
    }
    user_require(user->options.slots == 0 ||
                     nodeset_count(slots) == later(user->options.permits, 1),
                 user, "it has another number of permits than it asked for");
    return user->options.slots != 0 ? slots << PLAIN_NAMES : user->names;
}

void users_check(struct world *world) {
    struct story *story = CONTAINER_OF(world, struct story, world);
    uint32_t written = 0;
    uint32_t read = 0;
    story->oracle.step++;
    for (uint32_t name = 0; name < NAMES; name++) {
        written |= world->now_ns < story->receipts[name].lease_until_ns ? 1U << name : 0;
    }
    for (struct user *user = story->users; user < story->users + USERS; user++) {
        if (user->lock == NULL) {
            continue;
        }
        const uint64_t remaining_ms = redlock_remaining_ms(user->lock);
        if (remaining_ms == 0) {
            user->seen_zero |= user->told_anything;
            user_require(!user_holds(user) || !story->undisturbed || user->closed ||
                             user->host->in_turn,
                         user, "its validity ended before it was told LOST");
            continue;
        }
        user_require(user_holds(user), user, "it has validity without holding the lock");
        user_require(!user->seen_zero, user, "its validity came back");
        const uint32_t names = names_held(user);
        user_require((names & (user->options.shared ? written : written | read)) == 0 ||
                         story->leaky,
                     user, "two holders are valid at once");
        *(user->options.shared ? &read : &written) |= names;
        check_backing(user, remaining_ms);
        check_warning(user, remaining_ms);
    }
    for (uint32_t node = 0; node < world->node_count; node++) {
        for (uint32_t name = 0; name < story->name_count && world->nodes[node].up; name++) {
            check_leftovers(story, node, name);
        }
    }
}

void user_check_grant(struct user *user) {
    struct story *story = user->story;
    const uint64_t fence = redlock_fence(user->lock);
    uint32_t names = 0;
    user_require(user->adopted_at != 0 ? fence == user->adopted_fence
                                       : (fence != 0) == user->options.fence,
                 user, "the fence does not fit the options");
    user_require(user->options.slots != 0 ? redlock_slot(user->lock) < user->options.slots
                                          : redlock_slot(user->lock) == REDLOCK_NO_SLOT,
                 user, "there is no such slot");
    FOR_EACH_PART (part, user) {
        const uint32_t name = name_of(part);
        char token[TOKEN_LENGTH + 1];
        names |= 1U << name;
        user_require(user->adopted_at == 0 || user->adopted_at == story->grants_of[name] + 1 ||
                         story->leaky,
                     user, "it adopted a lock that another has held since");
        story->grants_of[name]++;
        if (user->adopted_at != 0) {
            story->receipts[name].lease_until_ns = 0;
        }
        if (user->options.fence) {
            user_require(fence > story->oracle.highest_fence[name] || story->leaky, user,
                         "the fence did not rise");
            oracle_check_fence(&story->oracle, inside_token(part, token), fence);
        }
    }
    user_require(names == names_held(user), user, "it has other names than it should");
}
