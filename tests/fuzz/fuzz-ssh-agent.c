/* Requests to an SSH agent, on one connection, where only signatures for git are allowed. Nothing
 * else is ever signed. */
#include "base/text.h"
#include "fuzz.h"
#include "proxy/ssh/agent-filter.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    g_autoptr(GPtrArray) logins = sbx_strings_new();
    g_autoptr(GPtrArray) namespaces = sbx_strings_new();
    sbx_strings_add(logins, "git@one.test", NULL);
    sbx_strings_add(namespaces, "git", NULL);
    const SbxSshBounds bounds = {logins, namespaces, "one.test ssh-ed25519 AAAA\n"};
    SbxSshBinding binding = {0};
    while (size > 0) {
        g_autoptr(GBytes) part = fuzz_take_part(&data, &size);
        SbxSshBytes message = {g_bytes_get_data(part, NULL), g_bytes_get_size(part)};
        g_auto(SbxSshVerdict) verdict = sbx_ssh_judge(&bounds, &binding, message);
        if (!verdict.refusal && !sbx_text_is_one_of(verdict.request, "list bind"))
            g_assert_cmpstr(verdict.name_space, ==, "git");
    }
    sbx_ssh_binding_clear(&binding);
    return 0;
}
