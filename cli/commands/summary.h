/* A name's summary, for people and for programs. */
#pragma once

#include <redlock/redlock.h>

/* Its members, without the braces around them. */
void summary_print_json(redlock_client *client, const redlock_summary *summary);

void summary_print_heading(void);
void summary_print_row(const redlock_summary *summary);

/* As in: "alice", taken 3m ago. */
void summary_print_holder(const redlock_summary *summary);

/* A row for each of the first waiters. */
void summary_print_waiters(const redlock_summary *summary);

/* Says so if a name that nobody holds looks as if a pattern was meant. */
void summary_mention_pattern(const char *name, redlock_verdict verdict);

/* A row for each node. */
void summary_print_nodes(redlock_client *client, const redlock_summary *summary);
