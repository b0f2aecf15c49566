#include "kinds/vacancies.h"

#include <stdlib.h>

#include "base/jitter.h"

bool vacancies_begin(struct vacancies *vacancies) {
    if (vacancies->slots == NULL) {
        vacancies->slots = calloc(vacancies->count, sizeof *vacancies->slots);
    }
    return vacancies->slots != NULL;
}

void vacancies_end(struct vacancies *vacancies) {
    free(vacancies->slots);
    vacancies->slots = NULL;
}

void vacancies_add(struct vacancies *vacancies, uint32_t node, struct span signs) {
    for (size_t slot = 0;
         vacancies->slots != NULL && slot < signs.length && slot < vacancies->count; slot++) {
        vacancies->slots[slot].free_on |= signs.bytes[slot] == '1' ? nodeset_of(node) : 0;
    }
}

void vacancies_forget_signs(struct vacancies *vacancies) {
    for (uint32_t slot = 0; vacancies->slots != NULL && slot < vacancies->count; slot++) {
        vacancies->slots[slot].free_on = 0;
    }
}

void vacancies_forget_tries(struct vacancies *vacancies) {
    for (uint32_t slot = 0; slot < vacancies->count; slot++) {
        vacancies->slots[slot].tried = false;
    }
}

bool vacancies_pick(const struct vacancies *vacancies, struct scheduler *scheduler, nodeset pending,
                    uint32_t *slot) {
    const uint32_t first = jitter_below(&scheduler->jitter, vacancies->count);
    for (uint32_t i = 0; i < vacancies->count; i++) {
        *slot = (first + i) % vacancies->count;
        if (vacancies->slots == NULL ||
            (!vacancies->slots[*slot].tried &&
             is_quorum(&scheduler->nodes, vacancies->slots[*slot].free_on | pending))) {
            return true;
        }
    }
    return false;
}
