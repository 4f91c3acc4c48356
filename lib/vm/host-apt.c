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

static char *find_mirror(const char *label, SbxWait wait)
{
    g_autoptr(GPtrArray) lines = ask((const char *[]){"apt-get", "indextargets", "--format",
                                                      "$(REPO_URI)", "Origin: Debian", label, NULL},
                                     wait);
    for (guint i = 0; i < lines->len; i++)
        if (g_regex_match_simple("^https?://\\S+$", lines->pdata[i], 0, 0))
            return g_strdup(lines->pdata[i]);
    return NULL;
}

char *sbx_host_apt_sources(const char *mirror, const char *suite, SbxWait wait)
{
    if (!g_str_equal(mirror, "auto"))
        return g_strdup_printf("deb %s %s main\n", mirror, suite);
    g_autofree char *main = find_mirror("Label: Debian", wait);
    g_autofree char *security = find_mirror("Label: Debian-Security", wait);
    GString *sources = g_string_new(NULL);
    if (main)
        g_string_append_printf(sources, "deb %s %s main\ndeb %s %s-updates main\n", main, suite,
                               main, suite);
    if (main && security)
        g_string_append_printf(sources, "deb %s %s-security main\n", security, suite);
    return g_string_free(sources, FALSE);
}

char *sbx_host_apt_options(SbxWait wait)
{
    g_autoptr(GPtrArray) lines = ask((const char *[]){"apt-config", "dump", NULL}, wait);
    /* The build has one uid, so apt cannot change to another. */
    GString *options = g_string_new("APT::Sandbox::User \"root\";\nAcquire::Retries \"3\";\n");
    for (guint i = 0; i < lines->len; i++)
        if (g_regex_match_simple("^Acquire::(https?::|Check-|Force)", lines->pdata[i],
                                 G_REGEX_CASELESS, 0))
            g_string_append_printf(options, "%s\n", (char *)lines->pdata[i]);
    return g_string_free(options, FALSE);
}
