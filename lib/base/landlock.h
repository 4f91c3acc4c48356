/* Landlock, which a thread can use to take rights on files away from itself and from all that it
 * starts. */
#pragma once

#include <glib.h>
#include <linux/landlock.h>

/* From now on, the rights in `access` hold only beneath these folders or on these files. It sets
 * errno on failure. */
gboolean sbx_landlock_confine(guint64 access, const int *places, gsize count);
