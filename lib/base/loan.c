#include "base/loan.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"

enum {
    FORMAT_VERSION = 1
};

/* A note is this, and then the file's path. */
typedef struct {
    guint32 version;
    guint32 bits;
    guint64 inode;
} Note;

static GPrivate ledger = G_PRIVATE_INIT(g_free);

/* A full disk must not stop an undo, so a loan goes ahead even if it cannot be noted. */
static void write_note(SbxLoan *loan, const Note *note)
{
    const char *folder = g_private_get(&ledger);
    g_autofree char *path = folder ? g_file_read_link(sbx_fd_link(loan->fd).path, NULL) : NULL;
    if (!path || (mkdir(folder, 0700) < 0 && errno != EEXIST))
        return;
    g_autofree char *name = g_build_filename(folder, "XXXXXX", NULL);
    if ((loan->lock = g_mkstemp_full(name, O_WRONLY | O_CLOEXEC, 0600)) < 0)
        return;
    loan->note = g_steal_pointer(&name);
    if (flock(loan->lock, LOCK_EX) == 0 && sbx_fd_write_all(loan->lock, note, sizeof *note))
        sbx_fd_write_all(loan->lock, path, strlen(path));
}

static void forget(SbxLoan *loan)
{
    if (loan->note)
        unlink(loan->note);
    g_clear_pointer(&loan->note, g_free);
    sbx_fd_close(&loan->lock);
    sbx_fd_close(&loan->fd);
}

gboolean sbx_loan_begin(SbxLoan *loan, int fd, mode_t bits)
{
    struct stat info;
    int saved = errno;
    gboolean is_lent = fstat(fd, &info) == 0 && bits & ~info.st_mode && !S_ISLNK(info.st_mode);
    if (is_lent) {
        *loan = (SbxLoan){fcntl(fd, F_DUPFD_CLOEXEC, 0), info.st_mode & ALLPERMS, NULL, -1};
        write_note(loan, &(Note){FORMAT_VERSION, bits & ~info.st_mode, info.st_ino});
        is_lent = chmod(sbx_fd_link(loan->fd).path, loan->mode | bits) == 0;
        if (!is_lent)
            forget(loan);
    }
    errno = saved;
    return is_lent;
}

void sbx_loan_end(SbxLoan *loan)
{
    int saved = errno;
    chmod(sbx_fd_link(loan->fd).path, loan->mode);
    forget(loan);
    errno = saved;
}

/* Opens the file that the note is about, unless another one has taken its place. */
static mode_t read_note(SbxLoan *loan)
{
    Note note;
    struct stat info;
    gsize size = 0;
    g_autofree char *bytes = sbx_file_read(loan->note, sizeof note + PATH_MAX, &size, NULL);
    if (!bytes || size <= sizeof note)
        return 0;
    memcpy(&note, bytes, sizeof note);
    /* A later release's note is left for that release. */
    if (note.version > FORMAT_VERSION) {
        g_clear_pointer(&loan->note, g_free);
        return 0;
    }
    loan->fd = sbx_path_open(bytes + sizeof note);
    return fstat(loan->fd, &info) == 0 && info.st_ino == note.inode ? note.bits & S_IRWXU : 0;
}

void sbx_loans_use_ledger(const char *folder)
{
    g_private_replace(&ledger, g_strdup(folder));
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    guint count = names ? g_strv_length(names) : 0;
    g_autofree SbxLoan *loans = g_new(SbxLoan, count);
    g_autofree mode_t *lent = g_new(mode_t, count);
    /* One loan may be what makes another's file reachable, so all are opened before any ends. */
    for (guint i = 0; i < count; i++) {
        g_autofree char *note = g_build_filename(folder, names[i], NULL);
        int lock = sbx_lock_try(note);
        loans[i] = (SbxLoan){-1, 0, lock < 0 ? NULL : g_steal_pointer(&note), lock};
        lent[i] = lock < 0 ? 0 : read_note(&loans[i]);
    }
    for (guint i = 0; i < count; i++) {
        struct stat info;
        if (lent[i] && fstat(loans[i].fd, &info) == 0)
            chmod(sbx_fd_link(loans[i].fd).path, info.st_mode & ALLPERMS & ~lent[i]);
        forget(&loans[i]);
    }
}
