/* Landlock, which a thread can use to take rights on files away from itself and from all that it
 * starts. */
#pragma once

#include <glib.h>
#include <linux/landlock.h>

typedef struct landlock_path_beneath_attr SbxLandlockGrant;

/* From now on, the rights in `access` hold only where they are granted. It sets errno on failure.
 */
gboolean sbx_landlock_confine(guint64 access, const SbxLandlockGrant *grants, gsize count);
