/* What an image build takes from the host's apt: where it downloads from, and how. */
#pragma once

#include "base/wait.h"

/* The host's mirror of the archive "Debian" or "Debian-Security", or NULL. */
char *sbx_host_apt_mirror(const char *archive, SbxWait wait);

/* Lines of an apt.conf with the host's proxy, TLS and date settings. */
char *sbx_host_apt_options(SbxWait wait);
