#include "programs/fs/tree/hidden.h"

#include "base/beneath.h"
#include "policy/files.h"

static SbxFileRules *rules;

void sbx_fs_hidden_set_rules(const char *bytes, gsize size)
{
    g_clear_pointer(&rules, sbx_file_rules_free);
    rules = size > 0 ? sbx_file_rules_new() : NULL;
    if (rules)
        sbx_file_rules_add_encoded(rules, bytes, size);
}

static gboolean may_ignore_case(const char *path, void *folder)
{
    return sbx_folder_may_ignore_case(GPOINTER_TO_INT(folder));
}

static SbxFileVerdict decide(const SbxFsNode *folder, int fd, const char *name)
{
    g_autofree char *path = rules ? sbx_fs_name_dup_path(folder, name) : NULL;
    /* A folder that has lost its name may have been moved to a hidden one. */
    if (!path || *path != '/')
        return (SbxFileVerdict){path ? SBX_FILE_HIDE : SBX_FILE_PASS, .is_within_hidden = TRUE};
    return sbx_file_rules_decide(rules, path, SBX_USE_READ,
                                 &(SbxFileFacts){NULL, may_ignore_case, GINT_TO_POINTER(fd)});
}

static gboolean hides_name(SbxFileVerdict verdict)
{
    return verdict.effect == SBX_FILE_HIDE && verdict.is_within_hidden && !verdict.has_openings;
}

gboolean sbx_fs_is_hidden(const SbxFsNode *folder, int fd, const char *name)
{
    return decide(folder, fd, name).effect == SBX_FILE_HIDE;
}

gboolean sbx_fs_is_name_hidden(const SbxFsNode *folder, int fd, const char *name)
{
    return hides_name(decide(folder, fd, name));
}

/* The jail's /tmp is the server's own. */
static int open_blank(gboolean is_readable)
{
    const char *path = is_readable ? "/tmp/empty" : "/tmp/locked";
    mknodat(AT_FDCWD, path, S_IFREG | (is_readable ? 0644 : 0), 0);
    return open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

int sbx_fs_hidden_screen(const SbxFsNode *folder, int fd, const char *name, int entry,
                         struct statx *info)
{
    sbx_autofd int real = entry;
    SbxFileVerdict verdict = decide(folder, fd, name);
    errno = ENOENT;
    if (hides_name(verdict))
        return -1;
    if (verdict.effect != SBX_FILE_HIDE || S_ISDIR(info->stx_mode) ||
        (verdict.mark->kind == SBX_MARK_MASK && sbx_fs_is_mount_root(info)))
        return g_steal_fd(&real);
    sbx_autofd int blank = open_blank(verdict.is_quiet);
    return sbx_fs_examine(blank, info) ? g_steal_fd(&blank) : -1;
}
