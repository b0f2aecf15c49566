/* Runs seeded random sequences of the library's scripts on a real server and on the simulator's
 * model of one. Their answers and their keys must agree after every step. */
#include <assert.h>
#include <hiredis.h>
#include <unistd.h>

#include "protocol/commands/operations.h"
#include "protocol/server/health.h"
#include "scripts.h"
#include "sim/world.h"
#include "support/harness.h"

#define LISTENER "AAAAAAAAAAAAAAAAAAAAAA"
#define ABSENTEE "BBBBBBBBBBBBBBBBBBBBBB"
#define PICK(...)                                                                                  \
    pick((const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))

/* The model's clock stands still between leaps, and the server's does not. No TTL here ends within
 * the slack of a leap, and a sequence that has taken longer than the slack is played again. */
enum { SEEDS = 600, STEPS = 30, ITEMS_MAX = 3, WORDS_MAX = 48, LEAP_MS = 1200, SLACK_MS = 300 };

/* What each script takes, in the words of draw_word. Of the keys that follow the items' own, only
 * those are given that the script reads from KEYS, and the log of a roster. */
static const struct layout {
    const char *script;
    const char *key;           /* of each item */
    const char *item;          /* its arguments */
    const char *head;          /* the arguments before those */
    const char *second_suffix; /* makes a second key of each item's key */
    bool has_ledger;
} layouts[] = {
    /* clang-format off */
    {"set",           "lock",   .item = "token ttl"},
    {"fenced",        "lock",   .item = "token ttl bucket", .head = "lowest_fence highest_fence", .has_ledger = true},
    {"take",          "lock",   .item = "value ttl bucket fence", .has_ledger = true},
    {"raise",         "lock",   .item = "value bucket fence", .has_ledger = true},
    {"extend",        "lock",   .item = "token extension"},
    {"relabel",       "lock",   .item = "value extension"},
    {"heal",          "lock",   .item = "value ttl bucket fence waiter nonce window", .has_ledger = true},
    {"release",       "lock",   .head = "tokens", .second_suffix = QUEUE_SUFFIX},
    {"rest",          "slot",   .item = "token ttl_or_none pool flag"},
    {"swap",          "lock",   .item = "token ttl token token"},
    {"save",          "lock",   .item = "token ttl token token value bucket fence", .has_ledger = true},
    {"whose",         "lock",   .item = ""},

    {"share",         "lock",   .item = "value readers_ttl waiting_reader ticket ticket claim"},
    {"share_extend",  "lock",   .item = "value readers_ttl"},
    {"share_heal",    "lock",   .item = "value readers_ttl waiting_reader nonce window", .has_ledger = true},
    {"share_release", "lock",   .item = "value"},

    {"claim",         "lock",   .item = "value ttl bucket fence waiter ticket ticket claim", .has_ledger = true},
    {"leave",         "lock",   .item = "waiter"},
    {"ticket",        "queue",  .item = "flag"},
    {"card",          "cards",  .item = "token card wall_time"},

    {"vacancy",       "pools_queue", .item = "zero count waiter ticket ticket claim flag flag"},
    {"accept",        "slot",   .item = "value ttl bucket fence pool waiter", .has_ledger = true},
    {"hand_out",      "slot",   .item = "pool waiter flag"},
    {"leave_pool",    "slot",   .item = "pool waiter flag"},

    {"roster",        "roster", .item = "partitions version", .second_suffix = STATE_SUFFIX},
    {"announce",      "roster", .item = "partitions version token record records_ttl", .second_suffix = STATE_SUFFIX},
    {"withdraw",      "roster", .item = "token", .second_suffix = STATE_SUFFIX},

    {"inspect",       "lock",   .second_suffix = QUEUE_SUFFIX},
    {"poll",          "lock",   .item = "flag"},
    {"seal",          "lock",   .item = "digest victim extension flag"},
    {"evict",         "lock",   .item = "digest victim"},
    {"queue",         "queue",  .item = ""},
    {"scan",          "ledger", .item = "lock zero finding"},
    {"sift",          "lock",   .item = "sought ttl_or_none"},
    {"trace",         "lock",   .item = "flag"},
    {"slots",         "slot",   .head = "zero"},
    {"survey",        "ledger", .item = ""},
    {"carry",         "ledger", .item = "marks zero zero"},
    /* clang-format on */
};

/* The words that are drawn with no regard for each other. */
static const struct {
    const char *name;
    const char *choices[7];
} vocabulary[] = {
    {"lock", {"a", "a", "b"}},
    {"queue", {"a" QUEUE_SUFFIX, "b" QUEUE_SUFFIX}},
    {"cards", {"a" CARDS_SUFFIX}},
    {"roster", {"a" ROSTER_SUFFIX}},
    {"slot", {"c#0", "c#1"}},
    {"pool", {"c#2" POOL_SUFFIX}},
    {"pools_queue", {"c#2" POOL_SUFFIX QUEUE_SUFFIX}},
    {"ledger", {LEDGER_NAME}},

    {"zero", {"0"}},
    {"flag", {"0", "1"}},
    {"count", {"1", "2"}},
    {"ttl", {"600", "1800", "60600"}},
    {"ttl_or_none", {"0", "1800"}},
    {"bucket", {"1", "2"}},
    {"fence", {"0", "7", "99", "100", "9007199254740993", "9007199254740994"}},
    {"lowest_fence", {"8", "99", "100"}},
    {"highest_fence", {"100", "101", "9007199254740993"}},
    {"marks", {"", "1 50 ", "1 9007199254740993 2 100 "}},
    {"nonce", {"0", "7", "8"}},
    {"window", {"0", "60000"}},

    {"waiter",
     {LISTENER "--------3+", LISTENER "--------3-", LISTENER "--------4+", ABSENTEE "--------5+",
      ABSENTEE "--------6-"}},
    {"waiting_reader", {LISTENER "--------7r+", ABSENTEE "--------8r+", ABSENTEE "--------9r-"}},
    {"ticket", {"1", "2", "3", "1000000000"}},
    {"claim", {"0", "1", "2", "3"}},
    {"card", {"", "5 3 ", "900000 1 "}},
    {"wall_time", {"0", "200000"}},
    {"partitions", {"2", "2", "2", "1"}},

    /* The digests of the two tokens, and of a key that is shared. */
    {"digest", {"130055674", "173608565", "75553764"}},
    {"victim", {" ", LISTENER "--------1 ", " an owner"}},
    {"sought", {"0", "1", "2"}},
    {"finding", {"0", "1", "2"}},
};

/* A script that touches locks' keys is there twice, and its second form keeps copies. */
static const struct {
    const char *name;
    struct script script;
} scripts[] = {SCRIPTS_BY_NAME};

static const char dump[] =
    "local all = {redis.call('DBSIZE')} "
    "for _, key in ipairs({'a', 'b', 'a:redlock:queue', 'b:redlock:queue', 'redlock:fences', "
    "  'c#0', 'c#1', 'c#2:slots:redlock:state:redlock:queue', 'a:redlock:state', "
    "  'b:redlock:state', 'a:redlock:state:redlock:state', 'a" CARDS_SUFFIX "', "
    "  'a" ROSTER_SUFFIX "', 'a" ROSTER_SUFFIX STATE_SUFFIX "'}) do "
    "  all[#all + 1] = {key, redis.call('PTTL', key), redis.pcall('GET', key), "
    "    redis.pcall('ZRANGE', key, '0', '-1', 'WITHSCORES'), redis.pcall('HLEN', key), "
    "    redis.pcall('HMGET', key, '1', '2')} "
    "  local time, copy = redis.call('TIME'), redis.call('HMGET', 'redlock:fences', '=' .. key)[1] "
    "  local left = copy and copy:match('^%d+') - time[1] * 1000 - math.floor(time[2] / 1000) "
    "  all[#all + 1] = copy and {left, copy:match(' .*')} "
    "end return all";

static const char leap[] = "for _, key in ipairs(redis.call('KEYS', '*')) do "
                           "  local left = redis.call('PTTL', key) "
                           "  if left >= 0 then redis.call('PEXPIRE', key, left - ARGV[1]) end "
                           "end "
                           "local fields = redis.call('HGETALL', 'redlock:fences') "
                           "for at = 1, #fields, 2 do if fields[at]:find('^=') then "
                           "  redis.call('HSET', 'redlock:fences', fields[at], "
                           "    (fields[at + 1]:gsub('^%d+', function(deadline) "
                           "      return ('%.0f'):format(deadline - ARGV[1]) end))) "
                           "end end";

/* The record of a birth, with the nonce 7. */
static const char be_born[] = "return redis.call('HSET', 'redlock:fences', 'birth', "
                              "  '7 0 ' .. redis.call('TIME')[1] - 1 .. '000 0 1 0 0 0 0 0 ')";

static struct world world;
static char history[16384];
static struct text story;
static uint32_t errors_seen;
static uint32_t logs_seen; /* of rosters, in answers */
static int64_t version_count;
static bool cannot_extend;
static bool keeps_copies;

void world_failed(const char *problem) {
    (void)fputs(history, stderr);
    fail_msg("%s", problem);
    abort();
}

static const char *pick(const char *const *choices, size_t count) {
    return choices[world_draw(&world, (int64_t)count)];
}

static const char *pick_until_null(const char *const *choices) {
    size_t count = 0;
    while (choices[count] != NULL) {
        count++;
    }
    return pick(choices, count);
}

/* The version that the roster has now, or had at an earlier draw. Only those lead to its log. */
static const char *draw_version(void) {
    static char versions[STEPS * ITEMS_MAX][16];
    const char *heading = server_run(&nodes[0], "ZRANGE a" ROSTER_SUFFIX " -1 -1");
    const char *space = strchr(heading, ' ');
    span_copy(versions[version_count++], sizeof versions[0], span_of(space ? space + 1 : "0"));
    return PICK("1", versions[version_count - 1], versions[world_draw(&world, version_count)]);
}

/* Two readers or two records with one TTL would tie in the model, and be a moment apart on the
 * server. So each has TTLs of its own. */
static const char *draw_ttl_of(int64_t member) {
    static const char *const long_ttls[] = {"60600", "120600", "180600"};
    return member == 0 ? PICK("600", "1800") : long_ttls[member - 1];
}

static const char *draw_word(const char *name) {
    static const char *const values[] = {LISTENER "--------1", ABSENTEE "--------2",
                                         ABSENTEE "--------2:redlock:7:0:2:an owner"};
    static const char *const records[] = {"1 1  ", "2 1 00 an owner"};
    static int64_t value; /* this and the next: the latest */
    static int64_t record;
    if (strcmp(name, "token") == 0 || strcmp(name, "value") == 0) {
        value = world_draw(&world, strcmp(name, "token") == 0 ? 2 : 3);
        return values[value];
    }
    if (strcmp(name, "record") == 0) {
        record = world_draw(&world, COUNT_OF(records));
        return records[record];
    }
    if (strcmp(name, "readers_ttl") == 0) {
        return draw_ttl_of(value);
    }
    if (strcmp(name, "records_ttl") == 0) {
        return draw_ttl_of(2 * value + record);
    }
    if (strcmp(name, "version") == 0) {
        return draw_version();
    }
    if (strcmp(name, "extension") == 0) {
        /* A key with just this TTL left needs extending only where a moment has passed. */
        return cannot_extend ? PICK("3000", "30000") : PICK("600", "1800", "60600");
    }
    for (size_t i = 0; i < COUNT_OF(vocabulary); i++) {
        if (strcmp(name, vocabulary[i].name) == 0) {
            return pick_until_null(vocabulary[i].choices);
        }
    }
    world_failed(format("there is no word \"%s\"", name));
    return NULL;
}

static const char *draw_tokens(int64_t count) {
    static char tokens[ITEMS_MAX * (TOKEN_LENGTH + 1)];
    struct text text = TEXT_IN(tokens);
    for (int64_t i = 0; i < count; i++) {
        text_add(&text, "%s%s", i > 0 ? " " : "", draw_word("token"));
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
    if (real->str == NULL) {
        return same;
    }
    /* What follows a NUL has no times. */
    const size_t real_at = strlen(real->str);
    const size_t model_at = strlen(model->str);
    logs_seen += strstr(real->str, " @") != NULL;
    return texts_agree(real->str, model->str) && real->len - real_at == model->len - model_at &&
           memcmp(real->str + real_at, model->str + model_at, real->len - real_at) == 0;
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

static const char *source_of(const char *script, bool is_copying) {
    const char *source = NULL;
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        if (strcmp(scripts[i].name, script) == 0 && (source == NULL || is_copying)) {
            source = scripts[i].script.text.bytes;
        }
    }
    assert_non_null(source);
    return source;
}

struct call {
    const char *words[WORDS_MAX];
    size_t count;
    size_t items;
};

static void add(struct call *call, const char *word) {
    assert_true(call->count < WORDS_MAX - 1);
    call->words[call->count++] = word;
}

/* Draws a word for each of the names, which may be NULL. */
static void add_drawn(struct call *call, const char *names) {
    char copy[128];
    span_copy(copy, sizeof copy, span_of(names != NULL ? names : ""));
    char *rest = NULL;
    for (char *name = strtok_r(copy, " ", &rest); name != NULL; name = strtok_r(NULL, " ", &rest)) {
        add(call,
            strcmp(name, "tokens") == 0 ? draw_tokens((int64_t)call->items) : draw_word(name));
    }
}

static void add_keys(struct call *call, const struct layout *layout) {
    static char second_keys[ITEMS_MAX][64];
    const size_t first = call->count;
    for (size_t i = 0; i < call->items; i++) {
        add_drawn(call, layout->key);
    }
    if (layout->second_suffix != NULL) {
        for (size_t i = 0; i < call->items; i++) {
            struct text key = TEXT_IN(second_keys[i]);
            text_add(&key, "%s%s", call->words[first + i], layout->second_suffix);
            add(call, second_keys[i]);
        }
    }
    if (layout->has_ledger) {
        add(call, LEDGER_NAME);
    }
}

static bool run_a_script(int64_t chosen) {
    static const char *const numbers[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};
    const struct layout *layout = &layouts[chosen];
    const char *source = source_of(layout->script, keeps_copies);
    const bool is_copying = strstr(source, "put_all_back") != NULL;
    struct call call = {{"EVAL", source}, .count = 3};
    call.items = 1 + (size_t)world_draw(&world, ITEMS_MAX);
    add_keys(&call, layout);
    if (is_copying) {
        add(&call, LEDGER_NAME);
        add(&call, WITNESS_NAME);
    }
    assert(call.count >= 3 && call.count - 3 < COUNT_OF(numbers) && call.items <= ITEMS_MAX);
    call.words[2] = numbers[call.count - 3];

    add(&call, numbers[call.items]);
    add_drawn(&call, layout->head);
    for (size_t i = 0; i < call.items; i++) {
        add_drawn(&call, layout->item);
    }
    if (is_copying) {
        add(&call, "1");
        add(&call, numbers[call.items]);
    }
    for (size_t i = 1; i < call.count; i++) {
        text_add(&story, "%s ", i == 1 ? layout->script : call.words[i]);
    }
    text_add(&story, "\n");
    return both_run(call.words);
}

static bool run_a_script_with_a_command_denied(void) {
    const char *command = PICK("SET", "GET", "MGET", "DEL", "EXISTS", "PTTL", "PEXPIRE", "HMGET",
                               "HSET", "ZADD", "ZREM", "ZRANGE", "ZCARD", "PUBLISH");
    const int64_t chosen = world_draw(&world, COUNT_OF(layouts));
    /* Redis 6 cannot tell a script what the ACL allows. */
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

static bool let_time_pass(void) {
    text_add(&story, "time passes\n");
    world.now_ns += LEAP_MS * NS_PER_MS;
    return strcmp(server_run(&nodes[0], "EVAL %s 0 %d", leap, LEAP_MS), "(nil)") == 0;
}

static bool meddle(void) {
    const char *key = draw_word("lock");
    const int64_t how = world_draw(&world, 12);
    text_add(&story, "meddling %d with %s\n", (int)how, key);
    switch (how) {
    case 0:
        return BOTH_RUN("SET", key, "for ever");
    case 1:
        return BOTH_RUN("HSET", PICK(key, format("%s:redlock:queue", key)), "1", "1");
    case 2:
        return BOTH_RUN("DEL", key);
    case 5:
        /* Time passes, or a stand-in would tie with a reader in the model alone. */
        return BOTH_RUN("DEL", key, format("%s" STATE_SUFFIX, draw_word("lock"))) &&
               let_time_pass();
    case 7:
        return BOTH_RUN("DEL", "a" ROSTER_SUFFIX STATE_SUFFIX);
    case 6:
        return BOTH_RUN("EVAL", be_born, "0");
    case 3:
        return BOTH_RUN("SET", PICK("c#0", "c#1"),
                        PICK(LISTENER "--------1", LISTENER "--------1:redlock:7:2:0:"), "PX",
                        "60600");
    case 4:
        return gather_a_crowd(PICK("a" QUEUE_SUFFIX, "c#2" POOL_SUFFIX QUEUE_SUFFIX));
    default:
        return BOTH_RUN("SET", key, draw_word("token"), "NX", "PX", draw_word("ttl"));
    }
}

static bool take_a_step(void) {
    const int64_t kind = world_draw(&world, 16);
    if (kind == 0) {
        return let_time_pass();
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
    keeps_copies = seed % 2 == 0;
    version_count = 0;
    server_run(&nodes[0], "FLUSHALL");
    const int64_t start_us = clock_us();
    bool same = !keeps_copies || BOTH_RUN("EVAL", be_born, "0");
    for (int step = 0; same && step < STEPS; step++) {
        same = take_a_step() && BOTH_RUN("EVAL", dump, "0");
    }
    if (!same && clock_us() - start_us < (SLACK_MS - 50) * 1000) {
        text_add(&story, "The server has %s\n", server_run(&nodes[0], "EVAL %s 0", dump));
        world_failed(format("seed %d", (int)seed));
    }
    return same;
}

TEST(the_model_answers_and_stores_what_a_server_does) {
    start_bare_nodes(1);
    redisContext *listener = redisConnectUnix(nodes[0].socket_path);
    freeReplyObject(redisCommand(listener, "SUBSCRIBE redlock:wake:" LISTENER));
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        WAIT_FOR(play(seed));
    }
    redisFree(listener);
    assert_true(errors_seen > SEEDS / 10);
    assert_true(logs_seen > SEEDS / 60);
}

/* ---- The scripts that keep the ledger, as the client reads their answers */

static void read_reply(struct health *health, struct span bytes,
                       bool (*read)(struct health *, struct reply, bool *)) {
    static struct parser parser;
    struct reply reply;
    bool lacks_info = true;
    assert_true(parser_open(&parser) && parser_feed(&parser, bytes));
    assert_int_equal(parser_next(&parser, &reply), PARSE_REPLY);
    assert_true(read(health, reply, &lacks_info));
    assert_false(lacks_info);
    parser_close(&parser);
}

/* Writes a reply out again. The scripts of the ledger answer with a flat array. */
static struct span bytes_of(const redisReply *reply) {
    static char bytes[8192];
    struct text text = TEXT_IN(bytes);
    text_add(&text, "*%zu\r\n", reply->elements);
    for (size_t i = 0; i < reply->elements; i++) {
        const redisReply *value = reply->element[i];
        if (value->type == REDIS_REPLY_INTEGER) {
            text_add(&text, ":%lld\r\n", value->integer);
        } else {
            text_add(&text, "$%zu\r\n%s\r\n", value->len, value->str);
        }
    }
    return (struct span){bytes, text.length};
}

/* With neither request it is a check. */
struct question {
    const char *prefix;
    const struct health_request *health;
    const struct ping_request *ping; /* whose `answered_ms` counts from the latest reading */
};

static void write_question(struct output *output, struct question question, int64_t clock_ms) {
    struct keyspace keyspace;
    keyspace_init(&keyspace, span_of(question.prefix), (const uint8_t[CLIENT_ID_LENGTH]){0});
    struct caller caller = {.keyspace = &keyspace};
    if (question.health != NULL) {
        health_ask(output, &caller, question.health);
    } else if (question.ping != NULL) {
        struct ping_request ping = *question.ping;
        ping.answered_ms += clock_ms;
        health_ask_ping(output, &caller, &ping);
    } else {
        health_ask_check(output, &caller, READS_REPLICATION);
    }
}

static void ask(bool asks_model, struct question question, struct health *health) {
    static char buffer[HEALTH_SIZE_MAX];
    struct output output = {.bytes = buffer, .size = sizeof buffer};
    write_question(&output, question, health->clock_us / 1000);
    redisReader *reader = redisReaderCreate();
    redisReply *command = NULL;
    redisReaderFeed(reader, buffer, output.length);
    redisReaderGetReply(reader, (void **)&command);
    const char *words[WORDS_MAX] = {0};
    for (size_t i = 0; i < command->elements; i++) {
        words[i] = command->element[i]->str;
    }
    redisReply *real =
        asks_model ? NULL : redisCommandArgv(nodes[0].admin, (int)command->elements, words, NULL);
    health->address_age_ms = NEVER;
    read_reply(health, asks_model ? node_run(&world, 0, words) : bytes_of(real),
               question.health != NULL ? health_read
               : question.ping != NULL ? health_read_ping
                                       : health_read_check);
    freeReplyObject(real);
    freeReplyObject(command);
    redisReaderFree(reader);
}

static const char *summary_of(const struct health *health) {
    const struct record *record = &health->record;
    const struct info *info = &health->info;
    /* In minutes, which the two clocks agree on. */
    const int address_age =
        health->address_age_ms == NEVER ? -1 : (int)(health->address_age_ms / 60000);
    return format(
        "nonce %u, settled %d, dated %lld, cause %d, copies %d, witness %d, shown %d, "
        "run %d, policy %s, may evict %d, evicted %d, former %d, backlog %d, commands %d, "
        "used %d, flushed %d, TTL %u, replicas %u, lists %u, copier %d, "
        "news %u, address %d, ask %d, common news %d",
        record->nonce, record->is_settled, (long long)(record->written_ms - record->born_ms),
        record->cause, record->keeps_copies, health->shows_witness, info->is_shown,
        info->hashed_run_id != 0, info->eviction_policy, info->may_evict, info->evictions != 0,
        info->former_id != 0, info->has_backlog, info->shows_commands, info->has_been_used,
        info->has_been_flushed, health->longest_ttl_ms, health->peers.replicas, health->list_count,
        health->is_copier, health->news, address_age, health->must_ask_address,
        health->has_common_news);
}

static void expect_of_both(struct question question, const char *part) {
    static struct health real;
    static struct health model;
    ask(false, question, &real);
    ask(true, question, &model);
    assert_string_equal(summary_of(&real), summary_of(&model));
    assert_contains(summary_of(&real), part);
}

#define CHECK ((struct question){.prefix = ""})
#define HEALTH(...)                                                                                \
    ((struct question){"", .health = &(struct health_request){.list_digest = 1, __VA_ARGS__}})
#define PING(...) ((struct question){"p:", .ping = &(struct ping_request){__VA_ARGS__}})
#define SHARING(run, age_ms)                                                                       \
    PING(.shares_address = true, .address_digest = 5, .run_id = (run), .answered_ms = -(age_ms))

TEST(the_model_shows_the_health_that_a_server_does) {
    start_bare_nodes(1);
    world_init(&world, 1, 1);
    expect_of_both(HEALTH(.nonce = 7), "nonce 7, settled 0");
    expect_of_both(HEALTH(.replaced_nonce = 6), "commands 1, used 0, flushed 0");
    expect_of_both(
        HEALTH(.nonce = 9, .replaced_nonce = 7, .age_ms = -3500, .record.keeps_copies = true),
        "nonce 9, settled 1, dated -3500, cause 0, copies 1");
    expect_of_both(
        HEALTH(.offers_to_copy = true, .list_size = 3, .notes_peers = true, .peers.replicas = 2),
        "replicas 2, lists 1, copier 1");
    assert_true(BOTH_RUN("EVAL", source_of("note_ttl", false), "2", LEDGER_NAME, LEDGER_NAME, "2",
                         "86400000", "10000"));
    expect_of_both(HEALTH(), "TTL 86400000");

    assert_true(BOTH_RUN("SET", WITNESS_NAME, "1 ", "PX", "60000"));
    expect_of_both(CHECK, "witness 1");
    assert_true(BOTH_RUN("DEL", WITNESS_NAME));
    expect_of_both(HEALTH(.reads_commands = true), "witness 1");
    expect_of_both(HEALTH(.nonce = 10, .replaced_nonce = 9, .drops_witness = true), "witness 0");

    node_set(&world, 0, "evicts", 1);
    node_evict(&world, 0, "cached");
    server_run(&nodes[0], "SET cached page PX 60000");
    server_run(&nodes[0], "CONFIG SET maxmemory-policy volatile-lru");
    server_run(&nodes[0], "CONFIG SET maxmemory 1");
    expect_of_both(HEALTH(), "policy volatile-lru, may evict 1, evicted 1");

    node_promote(&world, 0, false);
    node_set(&world, 0, "backlog", 0);
    /* It must not get as far as syncing with itself, which would give it a new history. */
    server_run(&nodes[0], "ACL SETUSER default -psync -sync");
    server_run(&nodes[0], "REPLICAOF 127.0.0.1 %d", (int)nodes[0].port);
    server_run(&nodes[0], "REPLICAOF NO ONE");
    expect_of_both(CHECK, "former 1");

    assert_true(BOTH_RUN("FLUSHDB"));
    expect_of_both(CHECK, "nonce 0");
    expect_of_both(HEALTH(.nonce = 11), "used 1, flushed 1");
}

TEST(the_model_answers_a_ping_as_a_server_does) {
    start_bare_nodes(1);
    world_init(&world, 1, 1);
    expect_of_both(PING(.reads_replication = true), "news 0, address -1, ask 0, common news 0");
    assert_true(
        BOTH_RUN("EVAL", source_of("note_ttl", false), "1", ("p:" LEDGER_NAME), "1", "10000"));
    assert_true(BOTH_RUN("SET", ("p:" WITNESS_NAME), "1 ", "PX", "60000"));
    expect_of_both(PING(.reads_replication = false), "news 1");
    expect_of_both(PING(.reads_replication = false), "witness 1");

    expect_of_both(PING(.reads_common = true), "common news 0");
    assert_true(BOTH_RUN("EVAL", be_born, "0"));
    expect_of_both(PING(.reads_common = true), "common news 1");
    expect_of_both(PING(.reads_common = false), "common news 0");

    /* One client is told to ask an address again, and all are once its answer is overdue. */
    expect_of_both(SHARING(1, 60000), "address 1, ask 1");
    expect_of_both(SHARING(1, 120000), "address 1, ask 0");
    usleep((ADDRESS_OVERDUE_MS + 10) * 1000);
    world.now_ns += (ADDRESS_OVERDUE_MS + 10) * NS_PER_MS;
    expect_of_both(SHARING(1, 120000), "address 1, ask 1");
    expect_of_both(SHARING(1, 0), "address 0, ask 0");
    expect_of_both(SHARING(1, 120000), "address 0, ask 0");
    /* What is known of another run of the server does not count. */
    expect_of_both(SHARING(2, 120000), "address 2, ask 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IT(the_model_answers_and_stores_what_a_server_does),
        IT(the_model_shows_the_health_that_a_server_does),
        IT(the_model_answers_a_ping_as_a_server_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
