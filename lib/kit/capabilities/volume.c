#include "base/text.h"
#include "kit/capabilities/all.h"

static JsonObject *normalize(const SbxRequest *request)
{
    JsonObject *volume = json_object_new();
    g_autofree char *path = sbx_request_dup_clean_path(request);
    json_object_set_string_member(volume, "path", path);
    json_object_set_int_member(volume, "size", sbx_config_get_size(request->config, "size"));
    json_object_set_int_member(volume, "mode", sbx_config_get_mode(request->config));
    json_object_set_boolean_member(volume, "tmpfs",
                                   sbx_json_get_bool(request->config, "tmpfs", FALSE));
    return volume;
}

static void claim(const SbxRequest *request, SbxClaims *claims)
{
    g_autoptr(JsonObject) volume = normalize(request);
    g_autofree char *value = sbx_json_print_sorted(volume);
    sbx_claim_storage(request, claims, value);
}

static void describe(const SbxRequest *request, JsonObject *surface)
{
    g_autofree char *path = sbx_request_dup_clean_path(request);
    sbx_json_add_to_set(surface, "storagePaths", "%s", path);
}

char *sbx_refuse_mount_point(const SbxRequest *request, const SbxKitHost *host)
{
    g_autofree char *path = sbx_request_dup_clean_path(request);
    return sbx_text_matches(path, "/|/(bin|etc|lib|lib64|run|sbin|usr|usr/bin|usr/lib)|/"
                                  "(proc|sys|dev|run/sbx)(/.*)?") &&
                   !g_str_has_prefix(path, "/dev/shm")
               ? g_strdup_printf("the sandbox needs its own %s", path)
               : NULL;
}

static void apply(const SbxRequest *request, const SbxKitHost *host, JsonObject *plan)
{
    JsonObject *volume = normalize(request);
    json_object_set_object_member(sbx_json_ensure_object(plan, "volumes"),
                                  sbx_json_get_string(volume, "path"), volume);
}

const SbxCapability sbx_volume_1 = {"volume@1", NULL, claim, NULL, describe, sbx_refuse_mount_point,
                                    apply};
