/* What one caller knows of a semaphore's slots. */
#pragma once

#include "quorum/scheduler.h"

struct vacancies {
    uint32_t count;
    struct vacancy {
        nodeset free_on;
        bool tried;
    } * slots; /* NULL until vacancies_begin: so far, any slot may be free */
};

/* False without memory. */
bool vacancies_begin(struct vacancies *vacancies);
void vacancies_end(struct vacancies *vacancies);

/* Adds the slots that a node says are free. */
void vacancies_add(struct vacancies *vacancies, uint32_t node, struct span signs);
void vacancies_forget_signs(struct vacancies *vacancies);
void vacancies_forget_tries(struct vacancies *vacancies);

/* Picks a slot at random that has not been tried, and is free on a quorum if it is on the `pending`
 * nodes. False if there is none. */
bool vacancies_pick(const struct vacancies *vacancies, struct scheduler *scheduler, nodeset pending,
                    uint32_t *slot);
