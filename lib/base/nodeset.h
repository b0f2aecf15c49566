/* A set of node numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t nodeset;

#define ALL_NODES UINT32_MAX /* as a mask */

static inline nodeset nodeset_of(uint32_t node) {
    return UINT32_C(1) << node;
}

static inline bool nodeset_has(nodeset set, uint32_t node) {
    return (set & nodeset_of(node)) != 0;
}

static inline uint32_t nodeset_count(nodeset set) {
    /* __builtin_popcount is a call on baseline x86-64, and the sets are small. */
    uint32_t count = 0;
    for (; set != 0; set &= set - 1) {
        count++;
    }
    return count;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `node`. */
#define FOR_EACH_NODE(node, set)                                                                   \
    for (uint32_t node##_rest = (set), node = 0;                                                   \
         node##_rest != 0 && ((node) = (uint32_t)__builtin_ctz(node##_rest), true);                \
         node##_rest &= node##_rest - 1)
/* NOLINTEND(bugprone-macro-parentheses) */
