/* Replaces texts by others: the leftmost, and of those the longest. No I/O. */
#pragma once

#include "proxy/credentials/rewriter.h"

typedef struct SbxSubstitutions SbxSubstitutions;

SbxSubstitutions *sbx_substitutions_new(void);
void sbx_substitutions_free(SbxSubstitutions *substitutions);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSubstitutions, sbx_substitutions_free)

typedef enum {
    SBX_SUBSTITUTION_WHOLE_WORD = 1, /* not within a longer token; for texts, and not for streams */
    SBX_SUBSTITUTION_KEEPS_LENGTH = 2, /* `to` is cut or padded */
} SbxSubstitutionFlags;

/* If two substitutions have the same `from`, the first counts. `used`, if given, is set at each
 * replacement. */
void sbx_substitutions_add(SbxSubstitutions *substitutions, const char *from, const char *to,
                           SbxSubstitutionFlags flags, gboolean *used);
/* Adds each spelling in which a server may echo `value`. */
void sbx_substitutions_add_reflected(SbxSubstitutions *substitutions, const char *value,
                                     const char *stand_in, SbxSubstitutionFlags flags);
gboolean sbx_substitutions_keep_length(const SbxSubstitutions *substitutions);

/* Replaces in `*text`, which may be NULL, and says whether anything was found. */
gboolean sbx_substitutions_apply(const SbxSubstitutions *substitutions, char **text);

/* These borrow the substitutions. Each holds back only what could be the start of a match. */
SbxRewriter *sbx_substitution_stream_new(const SbxSubstitutions *substitutions,
                                         gboolean keeps_length);
/* These are in frames.c. They are for a server's WebSocket frames, and for gRPC's messages. */
SbxRewriter *sbx_substitution_websocket_new(const SbxSubstitutions *substitutions);
SbxRewriter *sbx_substitution_envelopes_new(const SbxSubstitutions *substitutions);

/* Escapes text for use between the quotes of a JSON string. */
char *sbx_escape_for_json(const char *text);
