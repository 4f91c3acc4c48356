#include "base/host.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config.h"

/* In the order of the columns of lib/data/packages.txt. */
static const struct {
    const char *id;
    const char *install;
} families[] = {
    {"debian", "sudo apt-get install"},
    {"fedora", "sudo dnf install"},
    {"arch", "sudo pacman -S --needed"},
    {"suse", "sudo zypper install"},
};

static gsize find_family(void)
{
    g_autofree char *own = g_get_os_info("ID");
    g_autofree char *like = g_get_os_info("ID_LIKE");
    gsize i = 0;
    while (i < G_N_ELEMENTS(families) && g_strcmp0(own, families[i].id) != 0 &&
           !(like && sbx_text_is_one_of(families[i].id, like)))
        i++;
    return i;
}

static char *translate(const char *package, gsize column)
{
    g_auto(GStrv) rows = g_strsplit(SBX_PACKAGE_NAMES, "|", -1);
    for (char **row = rows; *row; row++) {
        g_auto(GStrv) cells = g_strsplit(*row, " ", -1);
        if (g_str_equal(cells[0], package))
            return g_strdelimit(g_strdup(cells[column]), ",", ' ');
    }
    return g_strdup(package);
}

char *sbx_host_advise_install(const char *package)
{
    gsize family = find_family();
    if (family == G_N_ELEMENTS(families))
        return g_strconcat("# install what Debian calls ", package, NULL);
    g_autofree char *names = translate(package, family);
    return g_strconcat(families[family].install, " ", names, NULL);
}

gboolean sbx_host_fail_missing(const char *problem, const char *package, GError **error)
{
    g_autofree char *advice = sbx_host_advise_install(package);
    return *advice == '#' ? sbx_fail(error, SBX_ERROR_HOST, "%s;%s", problem, advice + 1)
                          : sbx_fail(error, SBX_ERROR_HOST, "%s; run: %s", problem, advice);
}

gboolean sbx_host_has_sysctl(const char *name, const char *value)
{
    g_autofree char *path = g_strconcat("/proc/sys/", name, NULL);
    g_autofree char *text = sbx_file_read(path, 64, NULL, NULL);
    return text && g_str_equal(g_strchomp(text), value);
}

int sbx_host_get_wsl_version(void)
{
    struct utsname system = {0};
    uname(&system);
    if (g_str_has_suffix(system.release, "-Microsoft"))
        return 1;
    /* A kernel that the user has built need not have Microsoft's name. */
    return strstr(system.release, "microsoft") || access("/run/WSL", F_OK) == 0 ? 2 : 0;
}
