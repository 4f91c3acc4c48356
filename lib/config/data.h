/* The files of lib/data, which are compiled in. */
#pragma once

#include "config/json.h"

/* Lasts for ever, and is followed by a NUL. */
const char *sbx_data_get_text(const char *name);

/* The member `key` of a table such as agents.json. `what` names an entry in the error. */
JsonObject *sbx_data_find(const char *table, const char *key, const char *what, GError **error);
