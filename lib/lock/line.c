#include "lock/line.h"

#include <search.h>
#include <string.h>

/* The tree holds locks, whose topic comes first. */
static int compare_keys(const void *left, const void *right) {
    const struct span a = ((const struct topic *)left)->key;
    const struct span b = ((const struct topic *)right)->key;
    if (a.length != b.length) {
        return a.length < b.length ? -1 : 1;
    }
    return memcmp(a.bytes, b.bytes, a.length);
}

struct lock *line_join(struct lock *lock) {
    struct lock **first = tsearch(lock, &lock->locks->lines, compare_keys);
    list_init(&lock->acquiring.waiting.line);
    if (first != NULL && *first != lock) {
        list_append(&(*first)->acquiring.waiting.line, &lock->acquiring.waiting.line);
    }
    return first != NULL ? *first : NULL;
}

struct lock *line_leave(struct lock *lock) {
    struct list *link = &lock->acquiring.waiting.line;
    struct lock *next = NULL;
    if (list_alone(link)) {
        tdelete(lock, &lock->locks->lines, compare_keys);
    } else if (lock->state != LOCK_BEHIND) {
        next = CONTAINER_OF(link->next, struct lock, acquiring.waiting.line);
        *(struct lock **)tfind(lock, &lock->locks->lines, compare_keys) = next;
    }
    list_remove(link);
    return next;
}

struct lock *line_first(const struct locks *locks, struct span key) {
    struct lock *const *first = tfind(&(struct topic){.key = key}, &locks->lines, compare_keys);
    return first != NULL ? *first : NULL;
}

struct lock *line_previous(const struct lock *lock) {
    return CONTAINER_OF(lock->acquiring.waiting.line.previous, struct lock, acquiring.waiting.line);
}
