/* A lock's state in words. */
#pragma once

#include "lock/lock.h"

/* One printable line, with each node's cause. */
void lock_describe(const struct lock *lock, int64_t now_ns, struct text *text);
