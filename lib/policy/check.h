/* `policy check` without its lookups: reads what is asked, and describes the answer. */
#pragma once

#include "policy/network.h"
#include <json-glib/json-glib.h>

typedef struct {
    SbxEndpoint destination;
    SbxEndpoint address;
    char *method;
    SbxUrlPath path;
    SbxPolicyQuery query; /* points into the rest, so a check cannot be moved */
} SbxCheck;

/* `target` is HOST[:PORT] or a URL, and `method` may be NULL. */
gboolean sbx_check_init(SbxCheck *check, const char *method, const char *target, GError **error);
void sbx_check_clear(SbxCheck *check);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxCheck, sbx_check_clear)

void sbx_check_set_address(SbxCheck *check, const SbxAddress *address, SbxAddressRole role);
gboolean sbx_check_passes(const SbxCheck *check, const SbxNetworkPolicy *policy);

/* `sandbox` is the one to name in advice, or NULL. */
JsonObject *sbx_check_describe(const SbxCheck *check, const SbxNetworkPolicy *policy, gboolean asks,
                               const char *sandbox);
