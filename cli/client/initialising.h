/* Tells new nodes that they have never granted a lock. */
#pragma once

#include <redlock/redlock.h>

/* Runs the loop, and says of each node that is in the way why it is. */
redlock_status initialise_nodes(redlock_client *client, uint32_t flags);
