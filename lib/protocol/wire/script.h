/* Calls of Lua scripts. A connection sends a script's text once, and after that its SHA-1. */
#pragma once

#include "protocol/wire/output.h"

struct script {
    struct span text;
    const char *sha;
    uint32_t number;
};

enum { SCRIPTS_MAX = 128 };

/* The build embeds each script that is named in one of these: see scripts/embed.py. */
#define SCRIPT(name) name##_SCRIPT
#define LOCK_SCRIPT(name) .script = name##_SCRIPT, .copying_script = name##_COPYING_SCRIPT
#define READER_SCRIPT(name) .copying_script = name##_COPYING_SCRIPT, .is_always_copying = true

/* What a connection knows of its server's scripts. */
struct script_cache {
    uint64_t loaded[SCRIPTS_MAX / 64];
    uint64_t denies_sha; /* a flag, of a size that lets caches compare as bytes */
};

static inline void script_cache_add(struct script_cache *cache, const struct script *script) {
    cache->loaded[script->number / 64] |= UINT64_C(1) << script->number % 64;
}

/* After NOSCRIPT. */
static inline void script_cache_clear(struct script_cache *cache) {
    *cache = (struct script_cache){.denies_sha = cache->denies_sha};
}

/* Starts a call, up to its keys. */
static inline void script_call(struct output *output, struct script_cache *cache,
                               const struct script *script, size_t keys, size_t arguments) {
    const bool is_loaded = (cache->loaded[script->number / 64] >> script->number % 64 & 1) != 0;
    output_command(output, 3 + keys + arguments);
    if (is_loaded && !cache->denies_sha) {
        OUTPUT_LITERAL(output, "$7\r\nEVALSHA\r\n");
        output_word(output, (struct span){script->sha, 40});
    } else {
        OUTPUT_LITERAL(output, "$4\r\nEVAL\r\n");
        output_word(output, script->text);
        script_cache_add(cache, script);
    }
    output_number(output, keys);
}
