#include "lock/line.h"

#include <search.h>

static int compare_keys(const void *left, const void *right) {
    return span_compare(*((const struct place *)left)->key, *((const struct place *)right)->key);
}

struct place *line_join(void **lines, struct place *place, const struct span *key) {
    place->key = key;
    list_init(&place->link);
    struct place **first = tsearch(place, lines, compare_keys);
    place->is_first = first != NULL && *first == place;
    if (first != NULL && *first != place) {
        list_append(&(*first)->link, &place->link);
    }
    return first != NULL ? *first : NULL;
}

struct place *line_leave(void **lines, struct place *place) {
    struct place *next = NULL;
    if (list_alone(&place->link)) {
        tdelete(place, lines, compare_keys);
    } else if (place->is_first) {
        next = CONTAINER_OF(place->link.next, struct place, link);
        next->is_first = true;
        *(struct place **)tfind(place, lines, compare_keys) = next;
    }
    list_remove(&place->link);
    return next;
}

struct place *line_first(void *const *lines, struct span key) {
    struct place *const *first = tfind(&(struct place){.key = &key}, lines, compare_keys);
    return first != NULL ? *first : NULL;
}
