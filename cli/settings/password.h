/* The password file, as editors and secret stores write it. */
#pragma once

enum { PASSWORD_MAX = 16384 };

struct password {
    char text[PASSWORD_MAX + 16];
};

/* Returns what is wrong with the file, or NULL. */
const char *password_read(const char *path, struct password *password);
