#include "programs/fs/control.h"

#include "base/error.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/leases.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/marks.h"
#include "programs/fs/tree/reach.h"

static guint32 get_id(SbxMessage *message, const char *key)
{
    return (guint32)sbx_message_get_number(message, key);
}

static gboolean set_root(SbxMessage *message, GError **error)
{
    const char *root = sbx_message_get_text(message, SBX_KEY_PATH);
    return sbx_fs_reach_set_root(root) || sbx_fail_errno(error, "cannot open %s", root);
}

gboolean sbx_fs_control_serve(SbxMessage *message, GError **error)
{
    g_auto(GStrv) paths = sbx_message_dup_texts(message, SBX_KEY_PATHS);
    g_auto(GStrv) hidden = sbx_message_dup_texts(message, SBX_KEY_HIDDEN);
    g_auto(GStrv) files = sbx_message_dup_texts(message, SBX_KEY_FILES);
    if (!sbx_message_is(message, SBX_MSG_REFRESH))
        sbx_fs_marks_clear();
    sbx_fs_marks_add(SBX_FS_HIDDEN, (const char *const *)hidden);
    sbx_fs_marks_add(SBX_FS_SHARED_FILE, (const char *const *)files);
    if (sbx_message_is(message, SBX_MSG_CONFIGURE)) {
        sbx_fs_host_owner =
            (SbxFsOwner){get_id(message, SBX_KEY_HOST_UID), get_id(message, SBX_KEY_HOST_GID)};
        sbx_fs_guest_owner =
            (SbxFsOwner){get_id(message, SBX_KEY_UID), get_id(message, SBX_KEY_GID)};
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
        sbx_fs_events_note_mount(*path);
    return TRUE;
}
