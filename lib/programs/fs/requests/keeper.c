#include "programs/fs/requests/keeper.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/socket.h>

#include "ipc/git-thread.h"
#include "programs/fs/requests/callers.h"
#include "programs/fs/tree/held.h"
#include "programs/fs/tree/reach.h"

enum {
    /* The next question says the same, so most changes need no packet for it. */
    IDLE_US = 2000,
    IDLE_LATEST_US = 20000,
};

static int keeper = -1;
static gint64 first_asked_at; /* since the keeper last heard that we were idle, or 0 */
static gint64 last_asked_at;

void sbx_fs_keeper_open(int socket)
{
    keeper = socket;
}

static gboolean send_question(const SbxFileChange *change, guint32 locker)
{
    SbxFileQuestion question = {change->operation, change->mode, change->flags, .locker = locker};
    question.knows_command = sbx_fs_caller_get_command(&question.command);
    struct iovec parts[] = {{&question, sizeof question},
                            {(char *)change->path, strlen(change->path) + 1},
                            {(char *)change->other, strlen(change->other) + 1}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    return sendmsg(keeper, &packet, MSG_NOSIGNAL) > 0;
}

static int ask(SbxFileChange change, SbxFileOutcome *outcome)
{
    SbxFileAnswer answer = {0};
    change.other = change.other ? change.other : "";
    gboolean has_two = change.operation == SBX_OP_RENAME || change.operation == SBX_OP_LINK;
    if (*change.path == '?' || (has_two && *change.other == '?'))
        return ESTALE;
    if (strlen(change.path) >= PATH_MAX || strlen(change.other) >= PATH_MAX)
        return ENAMETOOLONG;
    guint32 locker = sbx_file_change_takes_lock(&change) ? sbx_fs_caller_follow() : 0;
    ssize_t size = send_question(&change, locker) ? -1 : 0;
    while (size < 0 && (size = recv(keeper, &answer, sizeof answer, 0)) < 0 && errno == EINTR) {
    }
    last_asked_at = g_get_monotonic_time();
    first_asked_at = first_asked_at ? first_asked_at : last_asked_at;
    *outcome = answer.outcome;
    if (answer.outcome == SBX_OUTCOME_DONE)
        sbx_fs_held_note_change();
    if (answer.outcome == SBX_OUTCOME_WHOSE)
        return SBX_FS_UNKNOWN_CALLER;
    return size == sizeof answer ? answer.error_number : EIO;
}

int sbx_fs_ask_about_name(SbxFileChange change, const SbxFsNode *folder, const char *name,
                          gboolean *is_done)
{
    SbxFileOutcome outcome = SBX_OUTCOME_GO_AHEAD;
    g_autofree char *path = keeper < 0 ? NULL : sbx_fs_name_dup_path(folder, name);
    change.path = path;
    int failure = path ? ask(change, &outcome) : 0;
    *is_done = outcome == SBX_OUTCOME_DONE || outcome == SBX_OUTCOME_IGNORED;
    return failure;
}

static gboolean is_open_for_writing(const SbxFsNode *node)
{
    for (const GSList *link = node->files; link; link = link->next)
        if (((SbxFsFile *)link->data)->access != O_RDONLY)
            return TRUE;
    return FALSE;
}

/* A file that was removed may live on in the history, and one that was moved is beyond the rules.
 */
static int check_nameless(SbxFsNode *node)
{
    struct statx info;
    if (node->id == FUSE_ROOT_ID)
        return EROFS;
    return sbx_fs_examine(sbx_fs_reach(node, 0), &info) && info.stx_nlink == 0 ? 0 : ESTALE;
}

int sbx_fs_ask_about_node(SbxFileOperation operation, guint32 mode, SbxFsNode *node,
                          gboolean *is_ignored)
{
    *is_ignored = FALSE;
    /* The keeper follows such a file until it is closed. */
    if (keeper < 0 || (operation != SBX_OP_WRITE && is_open_for_writing(node)))
        return 0;
    if (!node->names)
        return is_open_for_writing(node) ? 0 : check_nameless(node);
    /* The guest does not say which of a file's names it has used. */
    for (const SbxFsName *name = node->names; name; name = name->next) {
        SbxFileOutcome outcome = SBX_OUTCOME_GO_AHEAD;
        g_autofree char *path = sbx_fs_name_dup_path(name->folder, name->text);
        int failure = ask((SbxFileChange){operation, mode, 0, path}, &outcome);
        *is_ignored = outcome == SBX_OUTCOME_IGNORED;
        if (failure || *is_ignored)
            return failure;
        if (outcome == SBX_OUTCOME_DONE)
            return sbx_fs_reach_private_copy(name) ? 0 : ESTALE;
    }
    return 0;
}

gint64 sbx_fs_keeper_advance(gint64 now)
{
    static const SbxFileChange idle = {SBX_OP_IDLE, 0, 0, "", ""};
    for (guint32 thread = 0; (thread = sbx_fs_callers_take_ended());)
        send_question(&idle, thread);
    gint64 due_at = MIN(last_asked_at + IDLE_US, first_asked_at + IDLE_LATEST_US);
    if (!first_asked_at || now < due_at)
        return first_asked_at ? due_at : G_MAXINT64;
    send_question(&idle, 0);
    first_asked_at = 0;
    return G_MAXINT64;
}
