#include "programs/keeper/file-server.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/reader.h"
#include "ipc/command-tag.h"
#include "programs/keeper/gate.h"
#include "programs/keeper/release/lockers.h"
#include "programs/keeper/runs.h"

static gboolean is_busy;

gboolean sbx_file_server_is_busy(void)
{
    return is_busy;
}

/* The server reads what a guest sends, so it is not trusted either. */
static gboolean is_canonical(const char *path)
{
    g_autofree char *canonical = *path == '/' ? g_canonicalize_filename(path, NULL) : NULL;
    return canonical && path[1] != '/' && strlen(path) < PATH_MAX && g_str_equal(canonical, path);
}

static int serve(SbxReader *reader, const SbxFileQuestion *question, SbxFileOutcome *outcome)
{
    SbxFileChange change = {question->operation, question->mode & (S_IFMT | ACCESSPERMS | S_ISVTX),
                            question->flags};
    if (question->operation > SBX_OP_RENAME || sbx_reader_take_text(reader, &change.path) ||
        sbx_reader_take_text(reader, &change.other))
        return EINVAL;
    gboolean has_two =
        change.operation == SBX_OP_RENAME || (change.operation == SBX_OP_LINK && *change.other);
    if (!is_canonical(change.path) || (has_two && !is_canonical(change.other)))
        return EINVAL;
    if (!question->knows_command && sbx_runs_overlap()) {
        *outcome = SBX_OUTCOME_WHOSE;
        return 0;
    }
    sbx_runs_set_author(question->knows_command ? question->command : SBX_NO_COMMAND);
    if (question->locker)
        sbx_lockers_add(question->locker);
    return sbx_gate_admit(&change, outcome);
}

gboolean sbx_file_server_serve(int socket)
{
    static guint8 packet[sizeof(SbxFileQuestion) + (gsize)2 * PATH_MAX];
    SbxFileQuestion question;
    ssize_t size = recv(socket, packet, sizeof packet, MSG_DONTWAIT);
    SbxReader reader = {packet, (gsize)MAX(size, 0)};
    is_busy &= size < 0 && sbx_errno_is_transient();
    if (!sbx_reader_copy(&reader, &question, sizeof question))
        return size < 0 && sbx_errno_is_transient();
    if (question.operation == SBX_OP_IDLE) {
        sbx_lockers_remove(question.locker);
        return TRUE;
    }
    SbxFileOutcome outcome = SBX_OUTCOME_GO_AHEAD;
    int failure = serve(&reader, &question, &outcome);
    is_busy = TRUE;
    return send(socket, &(SbxFileAnswer){failure, outcome}, sizeof(SbxFileAnswer),
                MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}
