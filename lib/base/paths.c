#include "base/paths.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/host.h"
#include "base/text.h"
#include "config.h"

static const char *chosen(const char *argument, const char *variable)
{
    const char *value = argument && *argument ? argument : g_getenv(variable);
    return value && *value ? value : NULL;
}

char *sbx_find_user_home(void)
{
    const char *home = chosen(NULL, "HOME");
    return sbx_path_resolve(home ? home : g_get_home_dir());
}

static char *xdg_folder(const char *variable, const char *fallback, const char *below)
{
    const char *base = g_getenv(variable);
    g_autofree char *home = sbx_find_user_home();
    g_autofree char *path = base && g_path_is_absolute(base)
                                ? g_build_filename(base, below, NULL)
                                : g_build_filename(home, fallback, below, NULL);
    return sbx_path_resolve(path);
}

static gboolean check_folder(const char *path, GError **error)
{
    if (!g_utf8_validate(path, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "the path %s is not UTF-8", path);
    if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_DIR))
        return sbx_fail(error, SBX_ERROR_INVALID, "%s is not a folder", path);
    return TRUE;
}

SbxPaths *sbx_paths_new(const char *home, const char *store, GError **error)
{
    g_autofree char *xdg_config = xdg_folder("XDG_CONFIG_HOME", ".config", "libsandbox");
    g_autofree char *xdg_state = xdg_folder("XDG_STATE_HOME", ".local/state", "libsandbox");
    g_autofree char *xdg_store = xdg_folder("XDG_DATA_HOME", ".local/share", "libsandbox");
    home = chosen(home, "SBX_HOME");
    store = chosen(store, "SBX_STORE");

    g_autoptr(SbxPaths) paths = g_new0(SbxPaths, 1);
    paths->config = sbx_path_resolve(home ? home : xdg_config);
    paths->state = sbx_path_resolve(home ? home : xdg_state);
    paths->store = sbx_path_resolve(store ? store : xdg_store);
    paths->private_folders = sbx_strings_new();
    const char *all[] = {paths->config, paths->state, paths->store,
                         xdg_config,    xdg_state,    xdg_store};
    for (gsize i = 0; i < G_N_ELEMENTS(all); i++)
        sbx_strings_add_once(paths->private_folders, all[i]);
    if (!check_folder(paths->config, error) || !check_folder(paths->state, error) ||
        !check_folder(paths->store, error))
        return NULL;
    return g_steal_pointer(&paths);
}

void sbx_paths_to_arguments(const SbxPaths *paths, GPtrArray *arguments)
{
    sbx_strings_add(arguments, paths->config, paths->state, paths->store, NULL);
    sbx_strings_add_all(arguments, sbx_strv(paths->private_folders));
}

SbxPaths *sbx_paths_from_arguments(const char *const *arguments)
{
    if (g_strv_length((char **)arguments) < 4)
        return NULL;
    SbxPaths *paths = g_new(SbxPaths, 1);
    *paths = (SbxPaths){g_strdup(arguments[0]), g_strdup(arguments[1]), g_strdup(arguments[2]),
                        sbx_strings_new()};
    sbx_strings_add_all(paths->private_folders, arguments + 3);
    return paths;
}

void sbx_paths_free(SbxPaths *paths)
{
    g_free(paths->config);
    g_free(paths->state);
    g_free(paths->store);
    g_ptr_array_unref(paths->private_folders);
    g_free(paths);
}

char *sbx_find_program(const char *name, const char *package, GError **error)
{
    g_auto(GStrv) folders = g_strsplit(SBX_SYSTEM_PATH, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    g_autofree char *problem = g_strconcat(name, " is not installed", NULL);
    sbx_host_fail_missing(problem, package, error);
    return NULL;
}

static char *own_folder;

/* Runs at load, because the loader may have been given a path relative to the working folder. */
__attribute__((constructor)) static void find_own_folder(void)
{
    Dl_info info;
    struct link_map *object = NULL;
    gboolean in_library = dladdr1((void *)&own_folder, &info, (void **)&object, RTLD_DL_LINKMAP) &&
                          object && *object->l_name;
    g_autofree char *file = sbx_path_resolve(in_library ? object->l_name : "/proc/self/exe");
    own_folder = g_path_get_dirname(file);
}

char *sbx_find_helper(const char *name, GError **error)
{
    /* In a build tree the helpers sit beside the library; installed, they sit beside each other. */
    const char *places[] = {".", SBX_HELPERS_FROM_LIBDIR};
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(own_folder, places[i], name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return sbx_path_resolve(path);
    }
    if (sbx_text_is_one_of(name, SBX_VM_HELPERS))
        sbx_error_set(error, SBX_ERROR_HOST,
                      "VMs need %s, which is missing from %s; install the package libsandbox-vm",
                      name, own_folder);
    else
        sbx_error_set(error, SBX_ERROR_HOST,
                      "%s is missing from %s; build or install libsandbox again", name, own_folder);
    return NULL;
}
