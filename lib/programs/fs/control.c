#include "programs/fs/control.h"

#include "base/error.h"
#include "base/file.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/leases.h"
#include "programs/fs/requests/keeper.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/held.h"
#include "programs/fs/tree/hidden.h"
#include "programs/fs/tree/reach.h"
#include "programs/fs/tree/shared-files.h"

#define RULES_MAX ((gsize)256 << 20)

static guint32 get_id(SbxMessage *message, const char *key)
{
    return (guint32)sbx_message_get_number(message, key);
}

static gboolean set_root(SbxMessage *message, GError **error)
{
    const char *root = sbx_message_get_text(message, SBX_KEY_PATH);
    g_auto(GStrv) files = sbx_message_dup_texts(message, SBX_KEY_FILES);
    g_auto(GStrv) roots = sbx_message_dup_texts(message, SBX_KEY_ROOTS);
    sbx_fs_shared_files_set((const char *const *)files);
    return (sbx_fs_held_set_roots((const char *const *)roots) && sbx_fs_reach_set_root(root)) ||
           sbx_fail_errno(error, "cannot open %s", root);
}

gboolean sbx_fs_control_serve(SbxMessage *message, int *fds, GError **error)
{
    g_auto(GStrv) paths = sbx_message_dup_texts(message, SBX_KEY_PATHS);
    gsize size = 0;
    g_autofree char *rules = fds[0] < 0
                                 ? g_strdup("")
                                 : sbx_file_read(sbx_fd_link(fds[0]).path, RULES_MAX, &size, error);
    if (!rules)
        return FALSE;
    sbx_fs_hidden_set_rules(rules, size);
    if (sbx_message_is(message, SBX_MSG_CONFIGURE)) {
        sbx_fs_host_owner =
            (SbxFsOwner){get_id(message, SBX_KEY_HOST_UID), get_id(message, SBX_KEY_HOST_GID)};
        sbx_fs_guest_owner =
            (SbxFsOwner){get_id(message, SBX_KEY_UID), get_id(message, SBX_KEY_GID)};
        sbx_fs_keeper_open(g_steal_fd(&fds[1]));
        sbx_fs_guest_folders_set((const char *const *)paths);
        return set_root(message, error);
    }
    sbx_fs_events_drain();
    sbx_fs_let_go_all();
    if (sbx_message_is(message, SBX_MSG_CHANGE_VIEW)) {
        if (!set_root(message, error))
            return FALSE;
        sbx_fs_files_revoke();
        sbx_fs_events_note_unknown();
    }
    for (char **path = paths; *path; path++)
        sbx_fs_events_note_path(*path);
    return TRUE;
}
