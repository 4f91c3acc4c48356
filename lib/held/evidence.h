/* What some of git's objects prove about the history of trusted commits. A sandbox can write any
 * object under any name, so each is known here only by the hash of its bytes. No I/O. */
#pragma once

#include <glib.h>

typedef struct SbxEvidence SbxEvidence;

/* `batch` is the output of `git cat-file --batch`. `tips` has the trusted ids, and is not empty. */
SbxEvidence *sbx_evidence_new(GBytes *batch, const GPtrArray *tips);
void sbx_evidence_free(SbxEvidence *evidence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxEvidence, sbx_evidence_free)

/* Whether a commit has that blob at the path, with git's mode for `mode`. */
gboolean sbx_evidence_shows_blob(const SbxEvidence *evidence, const char *path, guint32 mode,
                                 const char *id);
/* Whether one commit has the path, and another lacks it. */
gboolean sbx_evidence_shows_absence(const SbxEvidence *evidence, const char *path);

/* An object's id, of the same kind as the id `like`. */
char *sbx_git_hash_object(const char *type, GBytes *content, const char *like);
