/* Applies the rules that mask: the credential cache gets the values, and the sandbox their
 * stand-ins. */
#pragma once

#include "ipc/message.h"
#include "jail/view.h"
#include "workspace/scan.h"

/* Writes the masked copy of each file. One that cannot be masked stays hidden. */
gboolean sbx_masks_read_files(const SbxScan *scan, GError **error);
/* Appends the entries of `view`, with the copies in their places. */
void sbx_masks_copy_view(SbxView *into, const SbxView *view);

/* Takes the real variables out of a request's "masked", and returns the entries for them. */
GPtrArray *sbx_masks_take_variables(SbxMessage *request, GError **error);
