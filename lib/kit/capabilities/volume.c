#include "base/text.h"
#include "kit/capabilities/all.h"

/* The caller frees its path. */
static SbxVolume read_volume(const SbxCapabilityRequest *request)
{
    return (SbxVolume){.path = sbx_request_dup_clean_path(request),
                       .size = sbx_config_get_size(request->config, "size"),
                       .mode = sbx_config_get_mode(request->config),
                       .is_tmpfs = sbx_json_get_bool(request->config, "tmpfs", FALSE)};
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    SbxVolume volume = read_volume(request);
    g_autofree char *value =
        g_strdup_printf("%ld %ld %d", volume.size, volume.mode, volume.is_tmpfs);
    g_free(volume.path);
    sbx_claim_storage(request, claims, value);
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    g_autofree char *path = sbx_request_dup_clean_path(request);
    sbx_json_add_to_set(surface, "storagePaths", "%s", path);
}

char *sbx_refuse_mount_point(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    g_autofree char *path = sbx_request_dup_clean_path(request);
    return sbx_text_matches(path, "/|/(bin|etc|lib|lib64|run|sbin|usr|usr/bin|usr/lib)|/"
                                  "(proc|sys|dev|run/sbx)(/.*)?") &&
                   !g_str_has_prefix(path, "/dev/shm")
               ? g_strdup_printf("the sandbox needs its own %s", path)
               : NULL;
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    SbxVolume volume = read_volume(request);
    if (sbx_plan_find(plan->volumes, volume.path))
        g_free(volume.path);
    else
        sbx_plan_append(plan->volumes, volume);
}

const SbxCapability sbx_volume_1 = {"volume@1", NULL, claim, NULL, describe, sbx_refuse_mount_point,
                                    apply};
