/* Threads of our own, in someone else's process. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* As pthread_create, but the thread takes none of the host's signals. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
