#include "programs/vmm/layers.h"

#include <libvirt/libvirt-qemu.h>
#include <libvirt/virterror.h>
#include <string.h>

#include "base/error.h"
#include "config/json.h"

/* `arguments` are members of a JSON object. They hold only names of ours and of libvirt's. */
static JsonObject *ask(virDomainPtr domain, const char *command, const char *arguments,
                       GError **error)
{
    g_autofree char *request =
        g_strdup_printf("{\"execute\":\"%s\",\"arguments\":{%s}}", command, arguments);
    g_autofree char *text = NULL;
    g_autoptr(JsonObject) answer = virDomainQemuMonitorCommand(domain, request, &text, 0) == 0
                                       ? sbx_json_parse(text, NULL)
                                       : NULL;
    if (sbx_json_get(answer, "return"))
        return g_steal_pointer(&answer);
    sbx_error_set(error, SBX_ERROR_FAILED, "QEMU's %s failed: %s", command,
                  sbx_json_get_string_or(sbx_json_get_object(answer, "error"), "desc",
                                         virGetLastErrorMessage()));
    return NULL;
}

static const char *find_top_node(JsonObject *blocks, guint index)
{
    g_autofree char *device = g_strdup_printf("/virtio-disk%u/", index);
    JsonObject *block = NULL;
    for (guint i = 0; (block = sbx_json_object_at(blocks, "return", i)); i++)
        if (strstr(sbx_json_get_string_or(block, "qdev", ""), device))
            break;
    return sbx_json_get_string_or(sbx_json_get_object(block, "inserted"), "node-name", "");
}

gboolean sbx_layers_switch(virDomainPtr domain, const char *const *places, GError **error)
{
    static guint nodes;
    g_autoptr(JsonObject) blocks = ask(domain, "query-block", "", error);
    g_autoptr(GString) actions = g_string_new(NULL);
    for (guint i = 0; blocks && places[i]; i++) {
        if (!*places[i])
            continue;
        g_autofree char *layer = g_strdup_printf(
            "\"node-name\":\"layer-%u\",\"driver\":\"qcow2\",\"discard\":\"unmap\",\"backing\":"
            "null,"
            "\"file\":{\"driver\":\"file\",\"filename\":\"%s\",\"auto-read-only\":true}",
            ++nodes, places[i]);
        g_autoptr(JsonObject) added = ask(domain, "blockdev-add", layer, error);
        if (!added)
            return FALSE;
        g_string_append_printf(actions,
                               "%s{\"type\":\"blockdev-snapshot\",\"data\":{\"node\":\"%s\","
                               "\"overlay\":\"layer-%u\"}}",
                               actions->len > 0 ? "," : "", find_top_node(blocks, i), nodes);
    }
    g_autofree char *all = g_strdup_printf("\"actions\":[%s]", actions->str);
    g_autoptr(JsonObject) done = blocks ? ask(domain, "transaction", all, error) : NULL;
    return done != NULL;
}
