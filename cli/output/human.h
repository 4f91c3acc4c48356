/* Times as people read them. */
#pragma once

#include <glib.h>

/* Returns text such as "250 ms", "4.2 s", "3 min 5 s" or "2 h 10 min". */
char *format_duration(guint64 ms);
/* Returns text such as "3 minutes ago", or for a negative age, "in 20 seconds". */
char *format_age(gint64 seconds);
