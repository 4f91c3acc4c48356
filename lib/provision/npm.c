#include "provision/npm.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

/* The host runs these programs, so protections.json has changes to their folders held. */
static const struct {
    const char *variable; /* that moves the manager's folder */
    const char *folder;   /* in the home */
    const char *versions;
    const char *program;
} managers[] = {
    {"NVM_DIR", ".nvm", "versions/node", "bin/npm"},
    {NULL, ".config/nvm", "versions/node", "bin/npm"},
    {"FNM_DIR", ".local/share/fnm", "node-versions", "installation/bin/npm"},
    {"VOLTA_HOME", ".volta", "tools/image/node", "bin/npm"},
    {"MISE_DATA_DIR", ".local/share/mise", "installs/node", "bin/npm"},
    {"ASDF_DATA_DIR", ".asdf", "installs/nodejs", "bin/npm"},
};

static char *find_newest(const char *versions, const char *program)
{
    g_auto(GStrv) names = sbx_dir_list(versions, NULL);
    char *newest = NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(versions, *name, program, NULL);
        if (access(path, X_OK) == 0 && (!newest || strverscmp(path, newest) > 0))
            sbx_text_replace(&newest, path);
    }
    return newest;
}

char *sbx_npm_find(GError **error)
{
    char *found = sbx_find_program("npm", "npm", NULL);
    g_autofree char *home = sbx_find_user_home();
    for (gsize i = 0; !found && i < G_N_ELEMENTS(managers); i++) {
        const char *moved = managers[i].variable ? g_getenv(managers[i].variable) : NULL;
        g_autofree char *versions =
            moved && g_path_is_absolute(moved)
                ? g_build_filename(moved, managers[i].versions, NULL)
                : g_build_filename(home, managers[i].folder, managers[i].versions, NULL);
        found = find_newest(versions, managers[i].program);
    }
    return found ? found : sbx_find_program("npm", "npm", error);
}

SbxLaunch *sbx_npm_new_launch(GError **error)
{
    g_autofree char *npm = sbx_npm_find(error);
    if (!npm)
        return NULL;
    SbxLaunch *launch = sbx_launch_new(npm);
    /* npm finds its node on the PATH, which is the first variable. */
    g_autofree char *folder = g_path_get_dirname(npm);
    g_autofree char *search_path = g_strconcat("PATH=", folder, ":" SBX_SYSTEM_PATH, NULL);
    sbx_text_replace((char **)&launch->environment->pdata[0], search_path);
    g_auto(GStrv) own = g_get_environ();
    for (char **entry = own; *entry; entry++)
        if (sbx_text_matches(*entry, "(?is)(HOME|npm_config_\\w+|(https?|no)_proxy|NODE_EXTRA_CA_"
                                     "CERTS|SSL_CERT_FILE)=.*"))
            sbx_strings_add(launch->environment, *entry, NULL);
    return launch;
}
