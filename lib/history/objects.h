/* An object is a file in a run's folder that has a content too large for the journal. Equal objects
 * are hard links of each other, so each content is kept once. These set errno on failure. */
#pragma once

#include "history/store.h"
#include "history/version.h"

/* A smaller content goes into the journal, where it takes less room than a file would. */
enum {
    SBX_OBJECT_MIN = 16 << 10
};

/* Returns the bytes that the object adds, or -1. It replaces one of that number. */
gint64 sbx_object_copy(const SbxHistory *history, const char *run_folder, guint number, int from);

/* Keeps a file that is about to lose its only name, by giving it another. */
gboolean sbx_object_link(const char *run_folder, guint number, int from);
/* Call this for such an object once the file has lost that name. It returns whether the content was
 * there already. */
gboolean sbx_object_share(const SbxHistory *history, const char *run_folder, guint number);
