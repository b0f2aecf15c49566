#include "lock/line.h"

#include <search.h>

/* The tree holds locks, whose topic comes first. */
struct lock *line_join(struct lock *lock) {
    struct lock **first = tsearch(lock, &lock->locks->lines, topic_compare);
    list_init(&lock->acquiring.waiting.line);
    lock->acquiring.waiting.is_first = first != NULL && *first == lock;
    if (first != NULL && *first != lock) {
        list_append(&(*first)->acquiring.waiting.line, &lock->acquiring.waiting.line);
    }
    return first != NULL ? *first : NULL;
}

struct lock *line_leave(struct lock *lock) {
    struct list *link = &lock->acquiring.waiting.line;
    struct lock *next = NULL;
    if (list_alone(link)) {
        tdelete(lock, &lock->locks->lines, topic_compare);
    } else if (lock->acquiring.waiting.is_first) {
        next = line_next(lock);
        next->acquiring.waiting.is_first = true;
        *(struct lock **)tfind(lock, &lock->locks->lines, topic_compare) = next;
    }
    list_remove(link);
    return next;
}

struct lock *line_first(const struct locks *locks, struct span key) {
    struct lock *const *first = tfind(&(struct topic){.key = key}, &locks->lines, topic_compare);
    return first != NULL ? *first : NULL;
}

struct lock *line_previous(const struct lock *lock) {
    return CONTAINER_OF(lock->acquiring.waiting.line.previous, struct lock, acquiring.waiting.line);
}

struct lock *line_next(const struct lock *lock) {
    return CONTAINER_OF(lock->acquiring.waiting.line.next, struct lock, acquiring.waiting.line);
}
