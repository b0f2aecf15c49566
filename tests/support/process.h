/* Child processes that cannot outlive their parent, and small things that go with them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* For trouble with the machine and not with the library. Children die with the process. */
_Noreturn void die(const char *what);

int64_t clock_us(void);
void sleep_ms(uint32_t ms);

/* As fork, but the child is killed when this thread ends. */
pid_t fork_child(void);

/* Kills a child and waits for it. Does nothing if `*pid` is 0, which it is afterwards. */
void kill_child(pid_t *pid);

/* Returns once the child has stopped. */
void freeze_child(pid_t pid);
void thaw_child(pid_t pid);

/* Zeroed memory that later children share. It is never freed. */
void *shared_memory(size_t size);

/* Binds a free loopback port. Until the socket is closed no other program is given that port,
 * though a server that asks for it can listen on it. */
int reserve_port(uint16_t *port);

/* A blocking socket to a loopback port, or -1. */
int connect_port(uint16_t port);
