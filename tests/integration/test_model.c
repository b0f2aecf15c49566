/* Runs seeded random sequences of the library's scripts on a real server and on the simulator's
 * model of one. Their answers and their keys must agree after every step. */
#include <assert.h>
#include <hiredis.h>

#include "scripts.h"
#include "sim/world.h"
#include "support/harness.h"

#define LISTENER "AAAAAAAAAAAAAAAAAAAAAA"
#define ABSENTEE "BBBBBBBBBBBBBBBBBBBBBB"
#define PICK(...)                                                                                  \
    pick((const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))

/* The model's clock stands still between leaps, and the server's does not. No TTL here ends within
 * the slack of a leap, and a sequence that has taken longer than the slack is played again. */
enum { SEEDS = 600, STEPS = 30, WORDS_MAX = 48, LEAP_MS = 1200, SLACK_MS = 300 };

/* What each script takes: once, as each item's key, and as its arguments. The letters are those of
 * draw_word. Of the other keys, the scripts read only the queues and the marks from KEYS. */
static const struct {
    const char *script;
    const char *head;
    char key;
    const char *item;
} layouts[] = {
    {"claim", "", 'k', "vlsfwnnC"},   {"extend", "", 'k', "tx"},
    {"fenced", "<>", 'k', "tls"},     {"heal", "", 'k', "vlsfw"},
    {"inspect", "", 'k', ""},         {"look", "", 'k', ""},
    {"leave", "", 'k', "w"},          {"raise", "", 'k', "vsf"},
    {"relabel", "", 'k', "vx"},       {"card", "", 'D', "tEN"},
    {"release", "T", 'k', ""},        {"sift", "", 'k', "Ye"},
    {"ticket", "", 'q', "b"},         {"survey", "", 'm', ""},
    {"carry", "", 'm', "c00"},        {"take", "", 'k', "vlsf"},
    {"rest", "", 'K', "tegb"},        {"swap", "", 'k', "tltt"},
    {"save", "", 'k', "tlttvsf"},     {"share", "", 'k', "vLrnnC"},
    {"share_extend", "", 'k', "vL"},  {"share_heal", "", 'k', "vLr"},
    {"share_release", "", 'k', "v"},  {"seal", "", 'k', "doxb"},
    {"evict", "", 'k', "do"},         {"glance", "", 'k', "b"},
    {"scan", "", 'k', "p0b"},         {"slots", "0", 'K', ""},
    {"vacancy", "", 'G', "0swnnCbb"}, {"accept", "", 'K', "vlsfgw"},
    {"hand_out", "", 'K', "gwb"},     {"leave_pool", "", 'K', "gwb"},
    {"roster", "", 'R', "sb"},        {"announce", "", 'R', "sbtZz"},
    {"withdraw", "", 'R', "t"},       {"queue", "", 'q', ""},
    {"trace", "", 'k', "b"},
};

static const char *const scripts[][2] = {SCRIPTS_BY_NAME};

static const char dump[] =
    "local all = {redis.call('DBSIZE')} "
    "for _, key in ipairs({'a', 'b', 'a:redlock:queue', 'b:redlock:queue', 'redlock:fences', "
    "  'c#0', 'c#1', 'c#2:slots:redlock:state:redlock:queue', 'a:redlock:state', "
    "'b:redlock:state', "
    "'a:redlock:state:redlock:state', 'a" CARDS_SUFFIX "', 'a" ROSTER_SUFFIX "'}) do "
    "  all[#all + 1] = {key, redis.call('PTTL', key), redis.pcall('GET', key), "
    "    redis.pcall('ZRANGE', key, '0', '-1', 'WITHSCORES'), redis.pcall('HLEN', key), "
    "    redis.pcall('HMGET', key, '1', '2', 'about')} "
    "end return all";

static const char leap[] = "for _, key in ipairs(redis.call('KEYS', '*')) do "
                           "  local left = redis.call('PTTL', key) "
                           "  if left >= 0 then redis.call('PEXPIRE', key, left - ARGV[1]) end "
                           "end";

static struct world world;
static char history[16384];
static struct text story;
static uint32_t errors_seen;
static bool cannot_extend;

void world_failed(const char *problem) {
    (void)fputs(history, stderr);
    fail_msg("%s", problem);
    abort();
}

static const char *pick(const char *const *choices, size_t count) {
    return choices[world_draw(&world, (int64_t)count)];
}

static const char *draw_setting(char letter) {
    switch (letter) {
    case 'l':
    case 'x':
        /* A key with just this TTL left needs extending only where a moment has passed. */
        return letter == 'x' && cannot_extend ? PICK("3000", "30000")
                                              : PICK("600", "1800", "60600");
    case 's':
        return PICK("1", "2");
    case 'f':
        return PICK("0", "7", "99", "100", "9007199254740993", "9007199254740994");
    case '<':
        return PICK("8", "99", "100");
    case '>':
        return PICK("100", "101", "9007199254740993");
    case 'n':
        return PICK("1", "2", "3", "1000000000");
    case 'c':
        return PICK("", "1 50 ", "1 9007199254740993 2 100 ");
    case 'p':
        return PICK("a", "b");
    case 'e':
        return PICK("0", "1800");
    default:
        return letter == 'm' ? "redlock:fences" : "0";
    }
}

static const char *draw_word(char letter) {
    static const char *const values[] = {LISTENER "--------1", ABSENTEE "--------2",
                                         ABSENTEE "--------2:redlock:7:0:2:an owner"};
    static int64_t value; /* this and the next: the latest */
    static int64_t token;
    switch (letter) {
    case 'k':
        return PICK("a", "a", "b");
    case 't':
        token = world_draw(&world, 2);
        return values[token];
    case 'v':
        value = world_draw(&world, COUNT_OF(values));
        return values[value];
    case 'L':
        /* Readers that tie in the model would be a moment apart on the server. */
        return value == 0 ? PICK("600", "1800") : value == 1 ? "60600" : "120600";
    case 'r':
        return PICK(LISTENER "--------7r+", ABSENTEE "--------8r+", ABSENTEE "--------9r-");
    case 'd':
        /* The digests of the two tokens, and of a key that is shared. */
        return PICK("130055674", "173608565", "75553764");
    case 'o':
        return PICK(" ", LISTENER "--------1 ", " an owner");
    case 'b':
        return PICK("0", "1");
    case 'D':
        return "a" CARDS_SUFFIX;
    case 'E':
        return PICK("", "5 3 ", "900000 1 ");
    case 'N':
        return PICK("0", "200000");
    case 'R':
        return "a" ROSTER_SUFFIX;
    case 'Z':
        return PICK("1 1  ", "2 1 00 an owner");
    case 'z':
        /* As for readers, two members must not tie. */
        return token == 0 ? PICK("600", "1800") : "60600";
    case 'Y':
        return PICK("0", "1", "2");
    case 'q':
        return PICK("a" QUEUE_SUFFIX, "b" QUEUE_SUFFIX);
    case 'G':
        return "c#2" POOL_SUFFIX QUEUE_SUFFIX;
    case 'g':
        return "c#2" POOL_SUFFIX;
    case 'K':
        return PICK("c#0", "c#1");
    case 'C':
        return PICK("0", "1", "2", "3");
    case 'w':
        return PICK(LISTENER "--------3+", LISTENER "--------3-", LISTENER "--------4+",
                    ABSENTEE "--------5+", ABSENTEE "--------6-");
    default:
        return draw_setting(letter);
    }
}

static const char *draw_tokens(int64_t count) {
    static char tokens[WORDS_MAX * (TOKEN_LENGTH + 1)];
    struct text text = TEXT_IN(tokens);
    for (int64_t i = 0; i < count; i++) {
        text_add(&text, "%s%s", i > 0 ? " " : "", draw_word('t'));
    }
    return tokens;
}

/* A refusal starts with a time left, and a reader's score is a time. */
static bool texts_agree(const char *real, const char *model) {
    if (real[0] == model[0] && (real[0] == FAR_CODE[0] || real[0] == ABSENT_CODE[0])) {
        real++;
        model++;
    }
    char *real_rest = NULL;
    char *model_rest = NULL;
    const long long real_ms = strtoll(real, &real_rest, 10);
    const long long model_ms = strtoll(model, &model_rest, 10);
    const bool is_time = llabs(model_ms) > SLACK_MS && model_ms < 1000000;
    return is_time ? llabs(real_ms - model_ms) <= SLACK_MS && strcmp(real_rest, model_rest) == 0
                   : strcmp(real, model) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): replies nest. */
static bool agree(const redisReply *real, const redisReply *model) {
    if (real->type != model->type || real->elements != model->elements) {
        return false;
    }
    bool same = true;
    for (size_t i = 0; i < real->elements; i++) {
        same &= agree(real->element[i], model->element[i]);
    }
    if (real->type == REDIS_REPLY_INTEGER) {
        const bool is_time_left = llabs(model->integer) > SLACK_MS;
        return llabs(real->integer - model->integer) <= (is_time_left ? SLACK_MS : 0);
    }
    if (real->type == REDIS_REPLY_ERROR) {
        errors_seen += strstr(real->str, "WRONGTYPE") == NULL;
        return (strstr(real->str, "WRONGTYPE") == NULL) ==
               (strstr(model->str, "WRONGTYPE") == NULL);
    }
    return real->str != NULL ? texts_agree(real->str, model->str) : same;
}

static bool both_run(const char **words) {
    int count = 0;
    while (words[count] != NULL) {
        count++;
    }
    const struct span answer = node_run(&world, 0, words);
    redisReader *reader = redisReaderCreate();
    void *model = NULL;
    redisReaderFeed(reader, answer.bytes, answer.length);
    redisReaderGetReply(reader, &model);
    redisReply *real = redisCommandArgv(nodes[0].admin, count, words, NULL);
    const bool same = real != NULL && model != NULL && agree(real, model);
    if (!same) {
        text_add(&story, "the server does not agree with the model's %s", answer.bytes);
    }
    freeReplyObject(real);
    freeReplyObject(model);
    redisReaderFree(reader);
    return same;
}

#define BOTH_RUN(...) both_run((const char *[]){__VA_ARGS__, NULL})

static const char *source_of(const char *script) {
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        if (strcmp(scripts[i][0], script) == 0) {
            return scripts[i][1];
        }
    }
    world_failed(script);
}

static bool run_a_script(int64_t chosen) {
    const char *script = layouts[chosen].script;
    const size_t items = 1 + (size_t)world_draw(&world, 3);
    const bool has_queues = strcmp(script, "release") == 0 || strcmp(script, "inspect") == 0;
    const char *words[WORDS_MAX] = {"EVAL", source_of(script)};
    size_t count = 3;
    for (size_t i = 0; i < items; i++) {
        words[count++] = draw_word(layouts[chosen].key);
    }
    for (size_t i = 0; has_queues && i < items; i++) {
        words[count++] = words[3 + i][0] == 'a' ? "a" QUEUE_SUFFIX : "b" QUEUE_SUFFIX;
    }
    if (strpbrk(layouts[chosen].item, "f") != NULL || strcmp(script, "fenced") == 0) {
        words[count++] = draw_word('m');
    }
    static const char *const numbers[] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    assert(items >= 1 && items <= 3);
    words[2] = numbers[count - 3];
    words[count++] = numbers[items];
    for (size_t part = 0; part <= items; part++) {
        for (const char *letter = part == 0 ? layouts[chosen].head : layouts[chosen].item;
             *letter != '\0'; letter++) {
            words[count++] = *letter == 'T' ? draw_tokens((int64_t)items) : draw_word(*letter);
        }
    }
    for (size_t i = 1; i < count; i++) {
        text_add(&story, "%s ", i == 1 ? script : words[i]);
    }
    text_add(&story, "\n");
    return both_run(words);
}

static bool run_a_script_with_a_command_denied(void) {
    const char *command = PICK("SET", "GET", "MGET", "DEL", "EXISTS", "PTTL", "PEXPIRE", "HMGET",
                               "HSET", "ZADD", "ZREM", "ZRANGE", "ZCARD", "PUBLISH");
    const int64_t chosen = world_draw(&world, COUNT_OF(layouts));
    /* The model, like Redis 6, cannot tell a script what the ACL allows. */
    if (strcmp(layouts[chosen].script, "scan") == 0) {
        return true;
    }
    text_add(&story, "without %s: ", command);
    node_deny(0, command);
    server_run(&nodes[0], "ACL SETUSER default -%s", command);
    cannot_extend = strcmp(command, "PEXPIRE") == 0;
    const bool same = run_a_script(chosen);
    cannot_extend = false;
    node_allow(0, command);
    server_run(&nodes[0], "ACL SETUSER default +%s", command);
    return same;
}

static bool gather_a_crowd(const char *queue) {
    bool same = true;
    for (int i = 0; i < QUEUE_FRONT; i++) {
        same &= BOTH_RUN("ZADD", queue, "GT", "1", format(ABSENTEE "%09d+", i), "1", "~");
    }
    return same && BOTH_RUN("PEXPIRE", queue, "1800");
}

static bool meddle(void) {
    const char *key = draw_word('k');
    const int64_t how = world_draw(&world, 9);
    text_add(&story, "meddling %d with %s\n", (int)how, key);
    switch (how) {
    case 0:
        return BOTH_RUN("SET", key, "for ever");
    case 1:
        return BOTH_RUN("HSET", PICK(key, format("%s:redlock:queue", key)), "1", "1");
    case 2:
        return BOTH_RUN("DEL", key);
    case 3:
        return BOTH_RUN("SET", PICK("c#0", "c#1"),
                        PICK(LISTENER "--------1", LISTENER "--------1:redlock:7:2:0:"), "PX",
                        "60600");
    case 4:
        return gather_a_crowd(PICK("a" QUEUE_SUFFIX, "c#2" POOL_SUFFIX QUEUE_SUFFIX));
    default:
        return BOTH_RUN("SET", key, draw_word('t'), "NX", "PX", draw_word('l'));
    }
}

static bool take_a_step(void) {
    const int64_t kind = world_draw(&world, 16);
    if (kind == 0) {
        text_add(&story, "time passes\n");
        world.now_ns += LEAP_MS * NS_PER_MS;
        return strcmp(server_run(&nodes[0], "EVAL %s 0 %d", leap, LEAP_MS), "(nil)") == 0;
    }
    return kind <= 2   ? meddle()
           : kind <= 4 ? run_a_script_with_a_command_denied()
                       : run_a_script(world_draw(&world, COUNT_OF(layouts)));
}

/* Returns false if it was too slow to tell. */
static bool play(uint64_t seed) {
    static struct wire subscriber = {.served = true, .channel = "redlock:wake:" LISTENER};
    world_init(&world, seed, 1);
    subscriber.host = world.hosts;
    world.wires[world.wire_count++] = &subscriber;
    story = TEXT_IN(history);
    server_run(&nodes[0], "FLUSHALL");
    const int64_t start_us = clock_us();
    bool same = true;
    for (int step = 0; same && step < STEPS; step++) {
        same = take_a_step() && BOTH_RUN("EVAL", dump, "0");
    }
    if (!same && clock_us() - start_us < (SLACK_MS - 50) * 1000) {
        world_failed(format("seed %d", (int)seed));
    }
    return same;
}

TEST(the_model_answers_and_stores_what_a_server_does) {
    /* probe and health are left out. They answer from the ACL or the notes, which the model
     * only sketches, and tests/programs/test_assumptions.py runs them on real servers. */
    assert_int_equal(COUNT_OF(layouts) + 2, COUNT_OF(scripts));
    start_nodes(1);
    redisContext *listener = redisConnectUnix(nodes[0].socket_path);
    freeReplyObject(redisCommand(listener, "SUBSCRIBE redlock:wake:" LISTENER));
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        WAIT_FOR(play(seed));
    }
    redisFree(listener);
    assert_true(errors_seen > SEEDS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {IT(the_model_answers_and_stores_what_a_server_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
