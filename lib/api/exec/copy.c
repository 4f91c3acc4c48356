/* cp */
#include <fcntl.h>
#include <sandbox/workspace.h>
#include <string.h>

#include "api/exec/action.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "policy/glob.h"
#include "workspace/mounts.h"

enum {
    LINKS_MAX = 40
};

static gboolean may_have_made(const SbxOptions *options, const char *path)
{
    for (guint i = 0; i < options->mounts->len; i++) {
        const SbxMount *mount = options->mounts->pdata[i];
        if (!mount->read_only && sbx_path_is_within(path, mount->host))
            return TRUE;
    }
    for (guint i = 0; i < options->rules->len; i++) {
        const SbxRule *rule = options->rules->pdata[i];
        if (rule->kind == SBX_POLICY_ALLOW_WRITE && sbx_glob_covers(rule->value, path))
            return TRUE;
    }
    return FALSE;
}

/* As realpath(), but through no link that the sandbox could have made. */
static char *resolve(const SbxOptions *options, const char *base, const char *path, guint *links,
                     GError **error)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    char *resolved = g_strdup(*path == '/' ? "/" : base);
    for (char **name = names; resolved && *name; name++) {
        g_autofree char *folder = resolved;
        g_autofree char *next = g_canonicalize_filename(**name ? *name : ".", folder);
        g_autofree char *target = g_file_read_link(next, NULL);
        resolved = NULL;
        if (!target)
            resolved = g_steal_pointer(&next);
        else if (may_have_made(options, next))
            sbx_error_set(
                error, SBX_ERROR_INVALID,
                "%s is a symlink that the sandbox could have made; if you mean its target, name %s",
                next, target);
        else if (++*links > LINKS_MAX)
            sbx_error_set(error, SBX_ERROR_INVALID, "%s leads through too many symlinks", next);
        else
            resolved = resolve(options, folder, target, links, error);
    }
    return resolved;
}

static char *resolve_given(const SbxOptions *options, const char *path, GError **error)
{
    g_autofree char *current = sbx_path_resolve(".");
    return resolve(options, current, path, &(guint){0}, error);
}

static int open_folder(const SbxOptions *options, const char *path, GError **error)
{
    g_autofree char *resolved = resolve_given(options, path, error);
    int fd = resolved ? sbx_path_open(resolved) : -1;
    if (resolved && fd < 0)
        sbx_error_set_errno(error, "cannot open %s", path);
    return fd;
}

static SbxRecord *begin(SbxSandbox *sandbox, const char *host_path, const char *inner_path,
                        guint32 flags, GError **error)
{
    if (!host_path || !*host_path || !inner_path || !*inner_path) {
        sbx_error_set(error, SBX_ERROR_INVALID, "a copy needs a path on each side");
        return NULL;
    }
    return sbx_check_flags(flags, SBX_COPY_FOLLOW, error) ? sbx_sandbox_load_record(sandbox, error)
                                                          : NULL;
}

bool sbx_sandbox_copy_in(SbxSandbox *sandbox, const char *host_path, const char *inner_path,
                         uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record =
        begin(sandbox, host_path, inner_path, flags & ~(guint32)SBX_COPY_IN_PLACE, error);
    if (!record)
        return false;
    g_autofree char *own_name = g_path_get_basename(host_path);
    gboolean follows =
        flags & SBX_COPY_FOLLOW || g_str_has_suffix(host_path, "/") || *own_name == '/';
    g_autofree char *source =
        follows ? resolve_given(record->options, host_path, error) : g_strdup(host_path);
    g_autofree char *parent = source ? g_path_get_dirname(source) : NULL;
    g_autofree char *name = source ? g_path_get_basename(source) : NULL;
    sbx_autofd int folder = source ? open_folder(record->options, parent, error) : -1;
    struct stat info;
    if (folder < 0 || (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 &&
                       !sbx_fail_errno(error, "cannot read %s", host_path)))
        return false;
    const char *const in_place[] = {"rewrite", inner_path, NULL};
    const char *const as_new[] = {"receive", own_name, inner_path, NULL};
    return sbx_action_give_tree(sandbox, flags & SBX_COPY_IN_PLACE ? in_place : as_new, folder,
                                name, cancel, error);
}

bool sbx_sandbox_copy_out(SbxSandbox *sandbox, const char *inner_path, const char *host_path,
                          uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = begin(sandbox, host_path, inner_path, flags, error);
    g_autofree char *name = NULL;
    g_autofree char *place =
        record ? sbx_tree_choose_place(inner_path, host_path, &name, error) : NULL;
    int folder = place ? open_folder(record->options, place, error) : -1;
    if (folder < 0)
        return false;
    g_autoptr(SbxTreeSink) sink = sbx_tree_extractor_new(folder, name, (uid_t)-1, (gid_t)-1);
    return sbx_action_take_tree(
        sandbox, (const char *[]){"send", inner_path, flags ? "follow" : "keep", NULL}, sink,
        cancel, error);
}
