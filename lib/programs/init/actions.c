#include "programs/init/actions.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "ipc/guest.h"
#include "programs/init/docker.h"
#include "programs/init/share.h"
#include "programs/init/transfer.h"

#define TEXT_MAX ((gsize)16 << 20)

static const SbxUser *owner;

static void act_as_owner(gboolean as_owner)
{
    setfsgid(as_owner ? owner->gid : 0);
    setfsuid(as_owner ? owner->uid : 0);
}

static char *resolve(const char *path)
{
    return g_str_has_prefix(path, "~/") ? g_build_filename(owner->home, path + 2, NULL)
                                        : g_strdup(path);
}

/* As the owner if that works, so that folders of the system stay root's. */
static void make_folder(const char *folder)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    if (access(folder, F_OK) == 0 || g_str_equal(parent, folder))
        return;
    make_folder(parent);
    act_as_owner(TRUE);
    int result = mkdir(folder, 0755);
    act_as_owner(FALSE);
    if (result < 0 && mkdir(folder, 0755) == 0 && g_str_equal(folder, owner->home) &&
        chown(folder, owner->uid, owner->gid) < 0)
        g_printerr("cannot give %s to its user\n", folder);
}

/* Root follows no symlink that the owner may have made. A `mode` of -1 keeps the file's. */
static gboolean write_file(const char *path, int mode, const char *text, GError **error)
{
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK;
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *old = sbx_file_read_regular(path, TEXT_MAX, NULL);
    make_folder(folder);
    act_as_owner(TRUE);
    sbx_autofd int fd = open(path, flags, 0644);
    act_as_owner(FALSE);
    if (fd < 0 && (fd = open(path, flags | O_NOFOLLOW, 0644)) >= 0 &&
        fchown(fd, owner->uid, owner->gid) < 0)
        sbx_fd_close(&fd);
    /* A disk that is full must still boot. */
    return (fd >= 0 && (mode < 0 || fchmod(fd, (mode_t)mode) == 0) &&
            (g_strcmp0(old, text) == 0 || (sbx_fd_write_all(fd, text, strlen(text)) &&
                                           ftruncate(fd, (off_t)strlen(text)) == 0))) ||
           sbx_fail_errno(error, "cannot write %s", path);
}

/* PATH MODE keep|replace TEXT */
static gboolean write_whole(char **args, GError **error)
{
    g_autofree char *path = resolve(args[0]);
    return (g_str_equal(args[2], "keep") && access(path, F_OK) == 0) ||
           write_file(path, (int)g_ascii_strtoll(args[1], NULL, 8), args[3], error);
}

/* PATH BEGIN END TEXT: what lies between those lines is ours, and the rest is kept. */
static gboolean write_section(char **args, GError **error)
{
    g_autofree char *path = resolve(args[0]);
    g_autofree char *old = sbx_file_read_regular(path, TEXT_MAX, NULL);
    if (!old && access(path, F_OK) == 0)
        return sbx_fail(error, SBX_ERROR_FAILED, "%s is no file, or is too large to add to", path);
    char *begin = old ? strstr(old, args[1]) : NULL;
    char *end = begin ? strstr(begin, args[2]) : NULL;
    if (end)
        *begin = '\0';
    g_autofree char *text = g_strconcat(end ? old : "", args[1], args[3], args[2],
                                        end ? end + strlen(args[2]) : old, NULL);
    return write_file(path, -1, text, error);
}

static gboolean link_to(const char *source, const char *link, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(link);
    g_autofree char *old = g_file_read_link(link, NULL);
    make_folder(folder);
    return g_strcmp0(old, source) == 0 ||
           (symlink(source, link) == 0 && lchown(link, owner->uid, owner->gid) == 0) ||
           sbx_fail_errno(error, "cannot put the skill at %s", link);
}

/* SOURCE LINK */
static gboolean link_skill(char **args, GError **error)
{
    g_autofree char *link = resolve(args[1]);
    return link_to(args[0], link, error);
}

/* SOURCE FOLDER: what the folder has already stays, but for links to what has gone. */
static gboolean link_each(char **args, GError **error)
{
    g_auto(GStrv) present = sbx_dir_list(args[1], NULL);
    for (char **name = present; name && *name; name++) {
        g_autofree char *link = g_build_filename(args[1], *name, NULL);
        g_autofree char *old = g_file_read_link(link, NULL);
        if (old && sbx_path_is_within(old, args[0]) && access(old, F_OK) < 0)
            unlink(link);
    }
    g_auto(GStrv) names = sbx_dir_list(args[0], error);
    for (char **name = names; name && *name; name++) {
        g_autofree char *source = g_build_filename(args[0], *name, NULL);
        g_autofree char *link = g_build_filename(args[1], *name, NULL);
        link_to(source, link, NULL);
    }
    return names != NULL;
}

/* PATH: prints the file, or nothing if there is none. */
static gboolean print_file(char **args, GError **error)
{
    g_autofree char *path = resolve(args[0]);
    g_autofree char *text = sbx_file_read_regular(path, TEXT_MAX, NULL);
    return text ? sbx_fd_write_all(STDOUT_FILENO, text, strlen(text))
                : access(path, F_OK) < 0 ||
                      sbx_fail(error, SBX_ERROR_FAILED, "%s is no file, or is too large", path);
}

/* PATH */
static gboolean give_folder(char **args, GError **error)
{
    make_folder(args[0]);
    return lchown(args[0], owner->uid, owner->gid) == 0 ||
           sbx_fail_errno(error, "cannot make %s", args[0]);
}

/* PATH follow|keep */
static gboolean send_files(char **args, GError **error)
{
    g_autofree char *path = resolve(args[0]);
    return sbx_transfer_send(path, g_str_equal(args[1], "follow"), error);
}

/* PATH */
static gboolean rewrite_file(char **args, GError **error)
{
    g_autofree char *path = resolve(args[0]);
    return sbx_transfer_rewrite(path, owner, error);
}

/* SOURCE DESTINATION */
static gboolean receive_files(char **args, GError **error)
{
    g_autofree char *path = resolve(args[1]);
    return sbx_transfer_receive(args[0], path, owner, error);
}

static gboolean send_layer(char **args, GError **error)
{
    return sbx_transfer_send_layer(error);
}

static gboolean start_docker(char **args, GError **error)
{
    return sbx_docker_start(error);
}

/* HOST_PATH TARGET */
static gboolean bind_share(char **args, GError **error)
{
    return sbx_share_bind(args[0], args[1], error);
}

/* TARGET */
static gboolean unbind_share(char **args, GError **error)
{
    return sbx_share_unbind(args[0], error);
}

static gboolean flush(char **args, GError **error)
{
    sync();
    return TRUE;
}

void sbx_action_run(char **argv, const SbxUser *user)
{
    static const struct {
        const char *name;
        guint arguments;
        gboolean (*run)(char **args, GError **error);
    } actions[] = {{"write", 4, write_whole},     {"section", 4, write_section},
                   {"link-skill", 2, link_skill}, {"link-each", 2, link_each},
                   {"dockerd", 0, start_docker},  {"sync", 0, flush},
                   {"read", 1, print_file},       {"give-folder", 1, give_folder},
                   {"send", 2, send_files},       {"receive", 2, receive_files},
                   {"rewrite", 1, rewrite_file},  {"send-layer", 0, send_layer},
                   {"bind", 2, bind_share},       {"unbind", 1, unbind_share}};
    /* A process sandbox has one user. */
    const SbxUser only = {getuid(), getgid(), .home = getenv("HOME") ? getenv("HOME") : "/"};
    owner = user ? user : &only;
    close_range(STDERR_FILENO + 1, ~0U, 0);
    GError *error = NULL;
    for (gsize i = 0; i < G_N_ELEMENTS(actions); i++)
        if (g_str_equal(argv[0], actions[i].name) &&
            g_strv_length(argv + 1) == actions[i].arguments && actions[i].run(argv + 1, &error))
            _exit(0);
    g_printerr("%s\n", error ? error->message : "unknown action");
    _exit(sbx_error_is(error, SBX_ERROR_NOT_FOUND) ? SBX_ACTION_NOT_FOUND : 1);
}
