/* A settings file of srt or Claude Code. A refusal has a cause, and a rule has only UTF-8. */
#include "base/text.h"
#include "fuzz.h"
#include "policy/import.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    static char work[] = "/work";
    static char home[] = "/home/user";
    g_autoptr(GPtrArray) rules = sbx_rules_new();
    SbxPolicy policy = {work, home, rules};
    const SbxScope scopes[] = {SBX_SCOPE_MANAGED, SBX_SCOPE_PROJECT};
    for (gsize i = 0; i < G_N_ELEMENTS(scopes) && size > 0; i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) part = fuzz_take_part(&data, &size);
        g_autofree char *text =
            sbx_text_decode(g_bytes_get_data(part, NULL), g_bytes_get_size(part), &error);
        SbxImport import = {&policy, "settings.json", scopes[i], work, rules};
        gboolean is_read = text && sbx_import_settings(&import, text, &error);
        g_assert_true(!is_read != !error);
        if (!is_read)
            return 0;
    }
    g_autoptr(GPtrArray) merged = sbx_policy_merge(&policy);
    for (guint i = 0; i < merged->len; i++)
        g_assert_true(g_utf8_validate(((SbxRule *)merged->pdata[i])->value, -1, NULL));
    return 0;
}
