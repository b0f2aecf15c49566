/* Faults for the servers of redlock sandbox --sentinel or --cluster, at their default size. */
#pragma once

#include "process.h"

/* False outside such a sandbox. */
bool upheaval_begin(void);

/* Freezes a server, starts a failover, moves a hash slot, and so on, but mostly does nothing: a new
 * primary takes seconds to get its vote. `draw` gives a number below its argument. */
bool upheaval_strike(uint32_t (*draw)(uint32_t));

/* Wakes a frozen server whose time is over. */
void upheaval_recover(int64_t now_us);

void upheaval_report(void);
