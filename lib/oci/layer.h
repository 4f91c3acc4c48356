/* The upper folder of an overlay, as a layer of an image. */
#pragma once

#include "ipc/tree.h"
#include "oci/tar.h"

/* Borrows the writer. `left_out` has absolute paths, in which * stands for any text. */
SbxTreeSink *sbx_layer_sink_new(SbxTarWriter *writer, const GPtrArray *left_out);
