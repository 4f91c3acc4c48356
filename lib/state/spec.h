/* A spec is a caller's wish for a sandbox. It lives only until the sandbox is made or reused. */
#pragma once

#include "state/options.h"

struct SbxSpec {
    SbxOptions *options;
    gboolean names_isolation; /* Otherwise a sandbox of either isolation can be reused. */
    SbxPull pull;
    SbxKits *kits; /* or NULL */
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSpec, sbx_spec_free)

SbxSpec *sbx_spec_new_unchecked(SbxSandboxKind kind, const char *agent);
/* Fails if the spec is NULL, or its parts do not fit together. */
gboolean sbx_spec_check(const SbxSpec *spec, const SbxPaths *paths, GError **error);

/* Each checks a path that a user wants to share, and adds it. The text is PATH[:TARGET][:ro]. */
gboolean sbx_options_add_mount(SbxOptions *options, const char *host_path, const char *target,
                               gboolean read_only, GError **error);
gboolean sbx_options_parse_mount(SbxOptions *options, const char *text, GError **error);
