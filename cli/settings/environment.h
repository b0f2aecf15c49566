/* Settings from variables, as .env files, systemd and Kubernetes deliver them. Each of
 * these exits if what it reads cannot be meant. */
#pragma once

/* A variable without the space or the quotes around it, or NULL. */
const char *environment_get(const char *name);
const char *environment_prefix(void);
