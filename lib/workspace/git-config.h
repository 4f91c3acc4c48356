/* Reads git's configuration files. git itself is not asked: the supervisor may start no program of
 * the host, and a search reads the files of every repository that it meets. */
#pragma once

#include <glib.h>

/* Keys and values in turn, as `git config --list` gives them, without following includes. A key
 * that has no value is left out, and an absent file is empty. It fails only for size. */
GPtrArray *sbx_git_config_read(const char *path, GError **error);

/* The last value of a key, or NULL. */
char *sbx_git_config_dup_value(const char *path, const char *key);
