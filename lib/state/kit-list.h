/* The kits that a caller asks for, with their arguments. Nothing here opens a kit. */
#pragma once

#include <json-glib/json-glib.h>
#include <sandbox/sandbox.h>

struct SbxKits {
    GPtrArray *references; /* as given */
    JsonObject *args;
    GPtrArray *rejected;
    GHashTable *secrets; /* of GBytes */
    SbxPull pull;
    SbxConsentFunc consent;
    void *consent_data;
    SbxDestroyFunc destroy_consent_data;
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxKits, sbx_kits_free)

gboolean sbx_check_pull(SbxPull pull, GError **error);
