/* The record says which ports are wanted, and the supervisor's file where they are. */
#include <sandbox/port.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "client/handle.h"
#include "net/port.h"
#include "state/folder.h"
#include "state/options.h"
#include "state/record.h"

static gboolean add_to_options(SbxOptions *options, const char *text, gboolean *changed,
                               GError **error)
{
    SbxPort port;
    if (!sbx_port_parse(&port, text, error))
        return FALSE;
    if (sbx_options_is_throwaway(options))
        return sbx_fail(error, SBX_ERROR_INVALID, "a wrap or a proxy publishes no ports");
    if (options->ports->len >= SBX_PORTS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d ports", SBX_PORTS_MAX);
    g_autofree char *canonical = sbx_port_print(&port);
    *changed = sbx_strings_add_once(options->ports, canonical);
    return TRUE;
}

static gboolean add_port(SbxRecord *record, const void *text, gboolean *changed, GError **error)
{
    return add_to_options(record->options, text, changed, error);
}

bool sbx_spec_add_port(SbxSpec *spec, const char *port, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return add_to_options(spec->options, port, &(gboolean){FALSE}, error);
}

static JsonArray *list(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    if (!record)
        return NULL;
    g_autofree char *path = g_build_filename(sandbox->folder, SBX_FILE_PORTS, NULL);
    g_autoptr(JsonObject) file = sbx_json_read(path, NULL);
    g_autoptr(GPtrArray) seen = sbx_strings_new();
    JsonArray *rows = json_array_new();
    JsonObject *row = NULL;
    for (guint i = 0; (row = sbx_json_object_at(file, "ports", i)); i++) {
        const char *source = sbx_json_get_string_or(row, "source", "");
        if (g_str_has_prefix(source, "kit ") ||
            g_strv_contains(sbx_strv(record->options->ports), source))
            json_array_add_object_element(rows, json_object_ref(row));
        sbx_strings_add(seen, source, NULL);
    }
    for (const char *const *text = sbx_strv(record->options->ports); *text; text++) {
        SbxPort port;
        const char *addresses[3] = {NULL};
        if (!g_strv_contains(sbx_strv(seen), *text) && sbx_port_parse(&port, *text, NULL))
            sbx_port_list_addresses(&port, addresses);
        for (guint i = 0; addresses[i]; i++)
            sbx_port_describe(&port, addresses[i], port.outer, rows);
    }
    return rows;
}

char *sbx_ports_list(SbxSandbox *sandbox, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonArray) rows = list(sandbox, error);
    return rows ? sbx_json_print_array(rows) : NULL;
}

/* Leaves in `rows` those of the sources. */
static char *print_of(JsonArray *rows, const char *const *sources)
{
    for (guint i = json_array_get_length(rows); i-- > 0;)
        if (!g_strv_contains(sources,
                             sbx_json_get_string(json_array_get_object_element(rows, i), "source")))
            json_array_remove_element(rows, i);
    return sbx_json_print_array(rows);
}

static gboolean remove_ports(SbxRecord *record, const void *sources, gboolean *changed,
                             GError **error)
{
    for (guint i = record->options->ports->len; i-- > 0;) {
        if (!g_strv_contains(sources, record->options->ports->pdata[i]))
            continue;
        g_ptr_array_remove_index(record->options->ports, i);
        *changed = TRUE;
    }
    return TRUE;
}

char *sbx_ports_publish(SbxSandbox *sandbox, const char *text, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxPort port;
    if (!sbx_port_parse(&port, text, error) || !sbx_sandbox_start(sandbox, cancel, out))
        return NULL;
    g_autofree char *canonical = sbx_port_print(&port);
    const char *const sources[] = {canonical, NULL};
    gboolean changed = FALSE;
    if (!sbx_sandbox_edit(sandbox, add_port, text, &changed, cancel, error)) {
        if (changed)
            sbx_sandbox_edit(sandbox, remove_ports, sources, &changed, NULL, NULL);
        return NULL;
    }
    g_autoptr(JsonArray) rows = list(sandbox, error);
    return rows ? print_of(rows, sources) : NULL;
}

static gboolean is_meant(const SbxPort *port, const char *canonical, JsonObject *row)
{
    const char *address = sbx_json_get_string_or(row, "host_ip", "");
    return g_strcmp0(sbx_json_get_string(row, "source"), canonical) == 0 ||
           (port->inner == sbx_json_get_int(row, "sandbox_port", 0) &&
            (!port->outer || port->outer == sbx_json_get_int(row, "host_port", 0)) &&
            (!port->has_address || !*port->address || g_str_equal(port->address, address)));
}

char *sbx_ports_unpublish(SbxSandbox *sandbox, const char *text, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxPort port;
    g_autoptr(JsonArray) rows = sbx_port_parse(&port, text, error) ? list(sandbox, error) : NULL;
    if (!rows)
        return NULL;
    g_autofree char *canonical = sbx_port_print(&port);
    g_autoptr(GPtrArray) sources = sbx_strings_new();
    for (guint i = 0; i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (is_meant(&port, canonical, row))
            sbx_strings_add(sources, sbx_json_get_string(row, "source"), NULL);
    }
    gboolean changed = FALSE;
    if (sbx_sandbox_edit(sandbox, remove_ports, sources->pdata, &changed, cancel, error) &&
        !changed)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                      sources->len > 0
                          ? "a kit publishes %s, so it stays published until you change the kits"
                          : "%s is not published",
                      text);
    return *error ? NULL : print_of(rows, sbx_strv(sources));
}
