/* Has the kernel kill our descendants when this process ends, however it ends.
 *
 * A tripwire is a pair of sockets that only we hold. Each end asks the kernel to signal one
 * process, or one group, when the other end closes, and the signal is SIGKILL. Unlike a namespace,
 * a cgroup or ptrace, this needs no privilege, and the descendants can do all that they could
 * before. */
#pragma once

#include <sys/types.h>

/* Gives one to each descendant, to each group that one of them leads, and to the group `family`
 * unless that is 0. Call it often, since it covers no later process outside those groups, and it
 * paces itself. It raises the limit on descriptors, which a child would inherit. */
void tripwires_lay(pid_t family);

void tripwires_remove(void);
