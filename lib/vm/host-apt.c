#include "vm/host-apt.h"

#include "base/text.h"
#include "ipc/child.h"

/* A host whose apt cannot answer gets mmdebstrap's defaults. */
static GPtrArray *ask(const char *const *argv, SbxWait wait)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool(argv[0], "apt", NULL);
    if (!launch)
        return sbx_strings_new();
    sbx_strings_add_all(launch->argv, argv + 1);
    GPtrArray *lines = sbx_launch_read_lines(launch, argv[0], wait, NULL);
    return lines ? lines : sbx_strings_new();
}

char *sbx_host_apt_mirror(const char *archive, SbxWait wait)
{
    g_autofree char *label = g_strconcat("Label: ", archive, NULL);
    g_autoptr(GPtrArray) lines = ask((const char *[]){"apt-get", "indextargets", "--format",
                                                      "$(REPO_URI)", "Origin: Debian", label, NULL},
                                     wait);
    for (guint i = 0; i < lines->len; i++)
        if (g_regex_match_simple("^https?://\\S+$", lines->pdata[i], 0, 0))
            return g_strdup(lines->pdata[i]);
    return NULL;
}

char *sbx_host_apt_options(SbxWait wait)
{
    g_autoptr(GPtrArray) lines = ask((const char *[]){"apt-config", "dump", NULL}, wait);
    GString *options = g_string_new(NULL);
    for (guint i = 0; i < lines->len; i++)
        if (g_regex_match_simple("^Acquire::(https?::|Check-|Force)", lines->pdata[i],
                                 G_REGEX_CASELESS, 0))
            g_string_append_printf(options, "%s\n", (char *)lines->pdata[i]);
    return g_string_free(options, FALSE);
}
