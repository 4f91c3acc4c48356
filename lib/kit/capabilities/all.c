#include "kit/capabilities/all.h"
#include "base/text.h"

static void claim_by_config(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    g_autofree char *config = sbx_json_print_sorted(request->config);
    sbx_claim(claims, SBX_CLAIM_KEY, "", "%s with the config %s", request->type, config);
}

static void claim_adapter(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    g_autofree char *config = sbx_json_print_sorted(request->config);
    sbx_claim(claims, SBX_CLAIM_KEY, config, "the ACP agent '%s'",
              sbx_json_get_string(request->config, "agent"));
}

static gboolean check_usb(const SbxCapabilityRequest *request, GError **error)
{
    gboolean has_class = sbx_json_get(request->config, "class") != NULL;
    return (!!sbx_json_get(request->config, "vendorId") != has_class &&
            !!sbx_json_get(request->config, "productId") != has_class) ||
           sbx_request_fail(request, NULL, error,
                            "it needs either vendorId and productId, or class");
}

static void describe_usb(const SbxCapabilityRequest *request, JsonObject *surface)
{
    sbx_json_add_to_set(surface, "usb", "%s:%s",
                        sbx_json_get_string_or(request->config, "vendorId", "class"),
                        sbx_json_get_string_or(request->config, "class",
                                               sbx_json_get_string(request->config, "productId")));
}

static gboolean check_gpu(const SbxCapabilityRequest *request, GError **error)
{
    return !sbx_json_get(request->config, "devices") ||
           sbx_json_get_int(request->config, "devices", 0) > 0 ||
           sbx_text_matches(sbx_json_get_string(request->config, "devices"), "all|[1-9][0-9]*") ||
           sbx_request_fail(request, "devices", error, "must be all or a count");
}

/* These are known and checked, and we give none of them. */
static const SbxCapability others[] = {
    {"acp@1", NULL, claim_adapter},
    {"auto-restart@1"},
    {"clipboard@1", .describe = sbx_describe_service},
    {"docker-auth@1", NULL, claim_by_config, .describe = sbx_describe_service},
    {"gpu@1", check_gpu, sbx_claim_config, .describe = sbx_describe_service},
    {"kit-registry@1", .describe = sbx_describe_service},
    {"kvm@1", .describe = sbx_describe_service},
    {"open-url@1", .describe = sbx_describe_service},
    {"usb-device@1", check_usb, claim_by_config, .describe = describe_usb},
};

const SbxCapability *const sbx_capabilities[] = {&sbx_network_policy_1,
                                                 &sbx_network_policy_2,
                                                 &sbx_credential_1,
                                                 &sbx_ssh_agent_1,
                                                 &sbx_lifecycle_1,
                                                 &sbx_volume_1,
                                                 &sbx_host_mount_1,
                                                 &sbx_port_1,
                                                 &sbx_host_port_1,
                                                 &sbx_resources_1,
                                                 &sbx_privileged_1,
                                                 &sbx_dockerd_1,
                                                 &sbx_long_running_1,
                                                 &sbx_sbx_1,
                                                 &sbx_git_identity_1,
                                                 &sbx_agent_context_1,
                                                 &sbx_agent_context_2,
                                                 &sbx_agent_sessions_1,
                                                 &sbx_agent_sessions_2,
                                                 &sbx_agent_interactive_sessions_1,
                                                 &sbx_agent_skills_1,
                                                 &sbx_agent_skill_1,
                                                 &others[0],
                                                 &others[1],
                                                 &others[2],
                                                 &others[3],
                                                 &others[4],
                                                 &others[5],
                                                 &others[6],
                                                 &others[7],
                                                 &others[8],
                                                 NULL};

static const SbxCapability *find_capability(const char *type)
{
    for (const SbxCapability *const *each = sbx_capabilities; *each; each++)
        if (g_str_has_prefix(type, SBX_CAPABILITY_NAMESPACE) &&
            g_str_equal(type + strlen(SBX_CAPABILITY_NAMESPACE), (*each)->name))
            return *each;
    return NULL;
}

static void add_request(GPtrArray *requests, const SbxKit *kit, char *path, JsonObject *item,
                        JsonObject *entry)
{
    const char *type = sbx_json_get_string_or(entry, "type", "");
    JsonObject *group = sbx_json_get_object(item, "group");
    SbxCapabilityRequest request = {kit,
                                    path,
                                    type,
                                    find_capability(type),
                                    item,
                                    entry,
                                    sbx_json_get_object(entry, "config"),
                                    sbx_json_get_bool(group ? group : item, "optional", FALSE)};
    g_ptr_array_add(requests, g_memdup2(&request, sizeof request));
}

void sbx_requests_add(GPtrArray *requests, const SbxKit *kit, JsonObject *descriptor)
{
    JsonObject *item = NULL;
    for (guint i = 0; (item = sbx_json_object_at(descriptor, "capabilities", i)); i++) {
        JsonObject *group = sbx_json_get_object(item, "group");
        if (!group)
            add_request(requests, kit, sbx_path_of_element("capabilities", i), item, item);
        for (guint j = 0; j < sbx_json_count(group, "capabilities"); j++)
            add_request(requests, kit,
                        g_strdup_printf("capabilities[%u].group.capabilities[%u]", i, j), item,
                        sbx_json_object_at(group, "capabilities", j));
    }
}
