#include "protocol/keys.h"

#include <assert.h>
#include <string.h>

/* In ASCII order, so that later serials sort later, and all below the queue's last member "~". */
static const char digits[] = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";

void keyspace_init(struct keyspace *keyspace, struct span prefix,
                   const uint8_t random[CLIENT_ID_LENGTH]) {
    assert(prefix.length <= PREFIX_MAX);
    for (size_t i = 0; i < CLIENT_ID_LENGTH; i++) {
        keyspace->id[i] = digits[random[i] % 64];
    }
    struct text channel = TEXT_IN(keyspace->channel);
    text_add(&channel, CHANNEL_PREFIX "%.*s", CLIENT_ID_LENGTH, keyspace->id);
    struct text marks_key = TEXT_IN(keyspace->marks_key);
    text_add(&marks_key, "%.*s" MARKS_NAME, (int)prefix.length, prefix.bytes);
    struct text witness_key = TEXT_IN(keyspace->witness_key);
    text_add(&witness_key, "%.*s" WITNESS_NAME, (int)prefix.length, prefix.bytes);
    keyspace->prefix = (struct span){keyspace->marks_key, prefix.length};
}

void keyspace_token(const struct keyspace *keyspace, uint64_t serial, char token[TOKEN_LENGTH]) {
    memcpy(token, keyspace->id, CLIENT_ID_LENGTH);
#pragma GCC unroll 9
    for (size_t i = TOKEN_LENGTH; i > CLIENT_ID_LENGTH; i--) {
        token[i - 1] = digits[serial % 64];
        serial /= 64;
    }
}

uint64_t token_serial(const char token[TOKEN_LENGTH]) {
    uint64_t serial = 0;
    for (size_t i = CLIENT_ID_LENGTH; i < TOKEN_LENGTH; i++) {
        const char *digit = memchr(digits, token[i], sizeof digits - 1);
        serial = serial * 64 + (digit != NULL ? (uint64_t)(digit - digits) : 0);
    }
    return serial;
}

bool keyspace_reserves(const struct keyspace *keyspace, struct span name) {
    char joined[KEY_MAX];
    const struct span key = {joined, keyspace->prefix.length + name.length};
    memcpy(mempcpy(joined, keyspace->prefix.bytes, keyspace->prefix.length), name.bytes,
           name.length);
    return span_ends_with(key, QUEUE_SUFFIX) || span_ends_with(key, STATE_SUFFIX) ||
           span_ends_with(key, MARKS_NAME);
}

/* 32-bit FNV-1a. It is part of the format: another hash would lose track of the marks. */
uint32_t fnv_hash(struct span bytes) {
    uint32_t hash = UINT32_C(2166136261);
    for (size_t i = 0; i < bytes.length; i++) {
        hash = (hash ^ (uint8_t)bytes.bytes[i]) * UINT32_C(16777619);
    }
    return hash;
}

uint32_t key_fence_slot(struct span key) {
    return fnv_hash(key) % FENCE_SLOTS;
}
