/* A circular list whose links live inside its items, so that joining one needs no memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* A list's head, or an item's link. Alone, it points at itself. */
struct list {
    struct list *next;
    struct list *previous;
};

static inline void list_init(struct list *list) {
    list->next = list;
    list->previous = list;
}

static inline bool list_alone(const struct list *list) {
    return list->next == list;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Does nothing to a link that is in a list already. */
static inline void list_append(struct list *list, struct list *link) {
    if (list_alone(link)) {
        link->next = list;
        link->previous = list->previous;
        list->previous->next = link;
        list->previous = link;
    }
}

static inline struct list *list_shift(struct list *list) {
    struct list *first = list->next;
    list_remove(first);
    return first;
}
