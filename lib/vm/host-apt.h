/* What an image build takes from the host's apt: where it downloads from, and how. */
#pragma once

#include "base/wait.h"

/* A sources.list for `suite`. With `mirror` "auto" it names the host's Debian mirror, and is empty
 * if the host has none. */
char *sbx_host_apt_sources(const char *mirror, const char *suite, SbxWait wait);

/* An apt.conf with the host's proxy, TLS and date settings. */
char *sbx_host_apt_options(SbxWait wait);
