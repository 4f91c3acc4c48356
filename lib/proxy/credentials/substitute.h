/* Replaces texts by others: the leftmost, and of those the longest. No I/O. */
#pragma once

#include "proxy/credentials/rewriter.h"

typedef struct SbxSwaps SbxSwaps;

SbxSwaps *sbx_swaps_new(void);
void sbx_swaps_free(SbxSwaps *swaps);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSwaps, sbx_swaps_free)

typedef enum {
    SBX_SWAP_WHOLE_WORD = 1,   /* not within a longer token; for texts, and not for streams */
    SBX_SWAP_KEEPS_LENGTH = 2, /* `to` is cut or padded */
} SbxSwapFlags;

/* Of two with the same `from`, the first counts. `used`, if given, is set at each replacement. */
void sbx_swaps_add(SbxSwaps *swaps, const char *from, const char *to, SbxSwapFlags flags,
                   gboolean *used);
/* Adds each spelling in which a server may echo `value`. */
void sbx_swaps_add_echoes(SbxSwaps *swaps, const char *value, const char *stand_in,
                          SbxSwapFlags flags);
gboolean sbx_swaps_keep_length(const SbxSwaps *swaps);

/* Replaces in `*text`, which may be NULL, and says whether anything was found. */
gboolean sbx_swaps_apply(const SbxSwaps *swaps, char **text);

/* These borrow the swaps. Each holds back only what could be the start of a match. */
SbxRewriter *sbx_swap_stream_new(const SbxSwaps *swaps, gboolean keeps_length);
/* In frames.c: for a server's WebSocket frames, and for gRPC's messages. */
SbxRewriter *sbx_swap_websocket_new(const SbxSwaps *swaps);
SbxRewriter *sbx_swap_envelopes_new(const SbxSwaps *swaps);

/* As between the quotes of a JSON string. */
char *sbx_escape_for_json(const char *text);
