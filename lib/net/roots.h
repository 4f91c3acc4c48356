/* The certificate authorities that the host trusts. */
#pragma once

#include "config/settings.h"

/* The file that holds the system's own, free of symlinks. The error names the package. */
char *sbx_system_roots_find(GError **error);

/* The certificates, and nothing else, of the file that network.ca_file names. Clients need them for
 * spliced connections. */
char *sbx_extra_roots_read(const SbxSettings *settings);

/* Those, and then the system's. */
char *sbx_roots_read(const SbxSettings *settings);
