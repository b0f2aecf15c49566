/* A process's descendants, as /proc shows them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool can_list_processes(void);
bool descends_from(pid_t pid, pid_t ancestor);

/* Returns how many got it. `spared_group` is 0 for none. */
size_t signal_descendants(int signal_number, pid_t spared_group);

/* Kills every descendant of this process and the group `family`, and waits until they are gone. */
void kill_descendants(pid_t family);
