/* What outlasts a writer: the records of removed sandboxes, and overflow chains. Both are kept for
 * SBX_AUDIT_KEPT_SECONDS. */
#pragma once

#include "base/paths.h"

/* Moves the record of a sandbox that is being removed. Having none is no failure. Sets errno. */
gboolean sbx_audit_archive(const SbxPaths *paths, const char *folder, const char *sandbox);

/* The folders of those records, oldest first, after deleting what has expired. */
GPtrArray *sbx_audit_list_archived(const SbxPaths *paths);
/* Returns the sandbox's name for one of those folders. The result is borrowed. */
const char *sbx_audit_get_archived_name(const char *folder);

/* The folders of a record's overflow chains. */
GPtrArray *sbx_audit_list_overflows(const char *folder);
void sbx_audit_expire_overflows(const char *folder);
