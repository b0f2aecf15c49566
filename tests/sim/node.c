/* Joins the world to the model server in model.lua. */
#include "world.h"

#include <hiredis.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <string.h>

static lua_State *lua;
static struct world *running;

static int publish(lua_State *state) {
    const uint32_t node = (uint32_t)lua_tointeger(state, 1);
    const char *channel = lua_tostring(state, 2);
    const char *key = lua_tostring(state, 3);
    lua_Integer listeners = 0;
    for (uint32_t i = 0; i < running->wire_count; i++) {
        struct wire *wire = running->wires[i];
        if (wire->node != node || !wire->served || strcmp(wire->channel, channel) != 0) {
            continue;
        }
        listeners++;
        char message[256];
        struct text text = TEXT_IN(message);
        text_add(&text, "*3\r\n$7\r\nmessage\r\n$%zu\r\n%s\r\n$%zu\r\n%s\r\n", strlen(channel),
                 channel, strlen(key), key);
        world_trace(running, "  n%u offers %s to c%u", node, key, wire->host->index);
        if (!running->nodes[node].drops_messages) {
            wire_reply(wire, span_of(message));
        }
    }
    lua_pushinteger(state, listeners);
    return 1;
}

static int complain(lua_State *state) {
    world_failed(lua_tostring(state, 1));
}

static void begin_call(const char *function, uint32_t node) {
    if (lua == NULL) {
        lua = luaL_newstate();
        luaL_openlibs(lua);
        lua_register(lua, "publish", publish);
        lua_register(lua, "complain", complain);
        if (luaL_dofile(lua, SOURCE_DIR "/tests/sim/model.lua") != 0) {
            world_failed(lua_tostring(lua, -1));
        }
    }
    lua_settop(lua, 0);
    lua_getglobal(lua, function);
    lua_pushinteger(lua, node);
}

static struct span end_call(void) {
    struct span result = {0};
    if (lua_pcall(lua, lua_gettop(lua) - 1, 1, 0) != 0) {
        world_failed(lua_tostring(lua, -1));
    }
    result.bytes = lua_tolstring(lua, -1, &result.length);
    return result;
}

static void push_clock_ms(const struct world *world, uint32_t node, int64_t at_ns) {
    const int64_t node_ns = at_ns + at_ns / NS_PER_US * world->nodes[node].fast_ppm / 1000;
    /* The offset gives each node's seconds a phase of their own. */
    lua_pushinteger(lua, (node_ns + 10000 * NS_PER_S) / NS_PER_MS + 137 * (int64_t)node);
}

static void begin_timed_call(const char *function, struct world *world, uint32_t node) {
    running = world;
    begin_call(function, node);
    push_clock_ms(world, node, world->now_ns);
}

void node_boot(struct world *world, uint32_t node, int64_t age_ns) {
    world->nodes[node].up = true;
    begin_call("boot", node);
    lua_pushinteger(lua, world_draw(world, INT32_MAX) * WORLD_NODES_MAX + node);
    push_clock_ms(world, node, world->now_ns - age_ns);
    end_call();
}

void node_start(struct world *world, uint32_t node) {
    world_trace(world, "n%u starts empty", node);
    node_boot(world, node, 0);
}

void node_deny(uint32_t node, const char *command) {
    begin_call("deny", node);
    lua_pushstring(lua, command);
    end_call();
}

const char *node_run(struct world *world, uint32_t node, const char *const *words) {
    begin_timed_call("execute", world, node);
    for (; *words != NULL; words++) {
        lua_pushstring(lua, *words);
    }
    return end_call().bytes;
}

const char *node_leftover(struct world *world, uint32_t node) {
    begin_timed_call("leftover", world, node);
    return end_call().bytes;
}

/* Scripts go by a word that only they hold, and tokens by their serial. */
static void trace_command(const struct wire *wire, const redisReply *command, struct span reply) {
    static const char *const scripts[][2] = {
        {"queue_up", "claim"},      {"function release", "release"},
        {"ZREM", "leave"},          {"ZRANGE", "ticket"},
        {"offered", "heal"},        {"PTTL", "extend"},
        {"take_all", "fenced set"}, {"", "raise"},
    };
    char line[400];
    struct text text = TEXT_IN(line);
    const bool is_script = strcmp(command->element[0]->str, "EVAL") == 0;
    for (size_t i = 0; is_script && text.length == 0; i++) {
        if (strstr(command->element[1]->str, scripts[i][0]) != NULL) {
            text_add(&text, "%s ", scripts[i][1]);
        }
    }
    for (size_t i = is_script ? 3 : 0; i < command->elements; i++) {
        const redisReply *word = command->element[i];
        if (strcmp(word->str, MARKS_NAME) != 0) {
            text_add(&text, "%s ", word->str + (word->len >= TOKEN_LENGTH ? TOKEN_LENGTH - 3 : 0));
        }
    }
    text_add(&text, "-> ");
    for (size_t i = 0; i < reply.length; i++) {
        text_add(&text, "%.*s", reply.bytes[i] != '\r',
                 reply.bytes[i] == '\n' ? " " : reply.bytes + i);
    }
    world_trace(wire->host->world, "  n%u runs for c%u%s: %s", wire->node, wire->host->index,
                wire->link == NULL ? ", late" : "", line);
}

void node_receive(struct world *world, struct wire *wire, struct span bytes) {
    redisReaderFeed(wire->commands, bytes.bytes, bytes.length);
    for (;;) {
        void *parsed = NULL;
        if (redisReaderGetReply(wire->commands, &parsed) != REDIS_OK) {
            world_failed("a client sent bytes that are not RESP");
        }
        redisReply *command = parsed;
        if (command == NULL) {
            return;
        }
        begin_timed_call("execute", world, wire->node);
        lua_checkstack(lua, (int)command->elements);
        for (size_t i = 0; i < command->elements; i++) {
            lua_pushlstring(lua, command->element[i]->str, command->element[i]->len);
        }
        const struct span reply = end_call();
        if (strcmp(command->element[0]->str, "SUBSCRIBE") == 0 && reply.bytes[0] == '*') {
            (void)snprintf(wire->channel, sizeof wire->channel, "%s", command->element[1]->str);
        }
        if (command->elements > 3 &&
            strcmp(command->element[command->elements - 1]->str, MARKS_NAME) != 0) {
            world->commands++;
            if (world->tracing) {
                trace_command(wire, command, reply);
            }
        }
        wire_reply(wire, reply);
        freeReplyObject(command);
    }
}
