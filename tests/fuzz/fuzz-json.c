/* JSON from an MCP client, a server or a registry. What we print of it reads back as the same. */
#include "config/json.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    g_autofree char *text = fuzz_take_text(&data, &size);
    g_autoptr(JsonObject) first = sbx_json_parse(text, NULL);
    if (!first)
        return 0;
    g_autofree char *printed = sbx_json_print_sorted(first);
    g_autoptr(JsonObject) second = sbx_json_parse(printed, NULL);
    g_assert_nonnull(second);
    g_autofree char *again = sbx_json_print_sorted(second);
    g_assert_cmpstr(printed, ==, again);
    return 0;
}
