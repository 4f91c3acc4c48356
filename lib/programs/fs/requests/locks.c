/* The guest's locks are locks on the host. A flock is one on the file's own descriptor. For POSIX
 * locks, each owner gets a descriptor of its own, which holds them as OFD locks. */
#include <sys/file.h>

#include "base/fd.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/requests/workers.h"
#include "programs/fs/tree/loans.h"

enum {
    OWNERS_MAX = 4096,
    /* In WAL mode, each user of an SQLite database shares a lock on this byte of its "-shm" file,
     * which it maps. No mapping is shared across the wall, so users on both sides would corrupt the
     * database. The guest as a whole therefore holds that byte exclusively, and its processes lock
     * another byte among themselves. */
    WAL_BYTE = 128,
    WAL_BYTE_INSIDE = 1 << 30,
};

typedef struct {
    guint64 node;
    guint64 id;
    guint64 file; /* the last one that it locked through */
    guint32 pid;
    int fd;
    guint waits;
    gboolean is_wal_gate; /* It stands for the whole guest. */
} Owner;

static GQueue owners = G_QUEUE_INIT;

static Owner *find_owner(guint64 node, guint64 id, gboolean is_wal_gate)
{
    for (const GList *link = owners.head; link; link = link->next) {
        Owner *owner = link->data;
        if (owner->node == node && owner->id == id && owner->is_wal_gate == is_wal_gate)
            return owner;
    }
    return NULL;
}

static guint count_owners(guint64 node)
{
    guint count = 0;
    for (const GList *link = owners.head; link; link = link->next)
        count += ((const Owner *)link->data)->node == node;
    return count;
}

gboolean sbx_fs_has_locks(const SbxFsNode *node)
{
    return count_owners(node->id) > 0;
}

static Owner *ensure_owner(const SbxFsFile *file, guint64 id, gboolean is_wal_gate)
{
    Owner *owner = find_owner(file->node->id, id, is_wal_gate);
    errno = ENOLCK;
    if (owner || owners.length == OWNERS_MAX)
        return owner;
    sbx_fs_lend(file->node, file->fd, S_IRUSR | S_IWUSR);
    /* The owner may later take the other kind of lock, through another file. */
    int fd = sbx_fs_reopen(file->fd, O_RDWR);
    if (fd < 0 && (fd = sbx_fs_reopen(file->fd, file->access)) < 0)
        return NULL;
    owner = g_new(Owner, 1);
    *owner = (Owner){file->node->id, id, .fd = fd, .is_wal_gate = is_wal_gate};
    g_queue_push_head(&owners, owner);
    return owner;
}

static void drop_owner(Owner *owner)
{
    fcntl(owner->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    if (owner->waits > 0)
        return;
    sbx_fs_echo_expect(owner->node, NULL, IN_CLOSE_WRITE);
    close(owner->fd);
    g_queue_remove(&owners, owner);
    g_free(owner);
}

void sbx_fs_drop_locks(const SbxFsFile *file, const guint64 *id)
{
    guint64 node = file->node->id;
    for (const GList *link = owners.head, *next = NULL; link; link = next) {
        Owner *owner = link->data;
        next = link->next;
        if (owner->node == node && !owner->is_wal_gate &&
            (id ? owner->id == *id : owner->file == file->id))
            drop_owner(owner);
    }
    Owner *gate = find_owner(node, 0, TRUE);
    if (gate && count_owners(node) == 1)
        drop_owner(gate);
}

static struct flock make_range(guint32 type, guint64 start, guint64 end)
{
    return (struct flock){.l_type = (short)type,
                          .l_start = (off_t)start,
                          .l_len = end >= G_MAXINT64 ? 0 : (off_t)(end - start + 1)};
}

static gboolean is_wal_byte(const SbxFsRequest *request)
{
    const struct fuse_file_lock *lock = &request->in.lock.lk;
    const SbxFsName *name = request->node->names;
    return lock->start == WAL_BYTE && lock->end == WAL_BYTE && name &&
           g_str_has_suffix(name->text, "-shm");
}

static struct flock read_range(const SbxFsRequest *request)
{
    const struct fuse_file_lock *lock = &request->in.lock.lk;
    return is_wal_byte(request) ? make_range(lock->type, WAL_BYTE_INSIDE, WAL_BYTE_INSIDE)
                                : make_range(lock->type, lock->start, lock->end);
}

/* A lock's holder is the one owner whom it does not hinder. The host's processes have no pid here.
 */
static guint32 find_holder(guint64 node, const struct flock *lock)
{
    for (const GList *link = owners.head; link; link = link->next) {
        const Owner *owner = link->data;
        struct flock test = {.l_type = F_WRLCK, .l_start = lock->l_start, .l_len = lock->l_len};
        if (owner->node == node && fcntl(owner->fd, F_OFD_GETLK, &test) == 0 &&
            test.l_type == F_UNLCK)
            return owner->pid;
    }
    return 0;
}

int sbx_fs_test_lock(SbxFsRequest *request)
{
    guint64 node = request->node->id;
    const Owner *owner = find_owner(node, request->in.lock.owner, FALSE);
    struct flock lock = read_range(request);
    if (fcntl(owner ? owner->fd : request->file->fd, F_OFD_GETLK, &lock) < 0)
        return errno;
    struct fuse_lk_out out = {
        {(guint64)lock.l_start, lock.l_len ? (guint64)(lock.l_start + lock.l_len - 1) : G_MAXINT64,
         (guint32)lock.l_type, lock.l_type == F_UNLCK ? 0 : find_holder(node, &lock)}};
    if (is_wal_byte(request))
        out.lk.start = out.lk.end = WAL_BYTE;
    /* SQLite takes a lock that it cannot get for a busy database, and then waits or says so. */
    struct flock gate = make_range(F_WRLCK, WAL_BYTE, WAL_BYTE);
    if (is_wal_byte(request) && !find_owner(node, 0, TRUE) &&
        fcntl(request->file->fd, F_OFD_GETLK, &gate) == 0 && gate.l_type != F_UNLCK)
        out.lk.type = F_WRLCK;
    return sbx_fs_answer(request->call, &out, sizeof out);
}

static gboolean close_wal_gate(const SbxFsFile *file)
{
    struct flock range = make_range(F_WRLCK, WAL_BYTE, WAL_BYTE);
    Owner *gate = ensure_owner(file, 0, TRUE);
    if (!gate || fcntl(gate->fd, F_OFD_SETLK, &range) == 0)
        return gate != NULL;
    drop_owner(gate);
    errno = EAGAIN;
    return FALSE;
}

/* Whoever gets a lock must see all that its last holder wrote. */
static int answer_locked(SbxFsCall *call)
{
    sbx_fs_events_drain();
    return sbx_fs_answer_when_fresh(call, 0, NULL, 0);
}

static int take_lock(const SbxFsJob *job)
{
    return job->data ? fcntl(job->fd, job->argument, &job->range) : flock(job->fd, job->argument);
}

static void finish_wait(const SbxFsJob *job)
{
    Owner *owner = job->data;
    if (owner)
        owner->waits--;
    if (job->error_number)
        sbx_fs_refuse(job->call, job->error_number);
    else
        answer_locked(job->call);
}

int sbx_fs_set_lock(SbxFsRequest *request)
{
    const struct fuse_lk_in *in = &request->in.lock;
    gboolean unlocks = in->lk.type == F_UNLCK;
    int kind = unlocks ? LOCK_UN : in->lk.type == F_RDLCK ? LOCK_SH : LOCK_EX;
    SbxFsJob job = {take_lock,      finish_wait,         request->file->fd,
                    kind | LOCK_NB, read_range(request), .is_interruptible = TRUE};
    Owner *owner = NULL;
    if (!(in->lk_flags & FUSE_LK_FLOCK)) {
        if (!(owner = ensure_owner(request->file, in->owner, FALSE)) ||
            (is_wal_byte(request) && !unlocks && !close_wal_gate(request->file)))
            return errno;
        owner->file = request->file->id;
        owner->pid = unlocks ? owner->pid : in->lk.pid;
        job.fd = owner->fd;
        job.argument = F_OFD_SETLK;
        job.data = owner;
    }
    if (take_lock(&job) == 0)
        return unlocks ? sbx_fs_answer(request->call, NULL, 0) : answer_locked(request->call);
    if (errno != EAGAIN || request->opcode != FUSE_SETLKW)
        return errno;
    job.argument = owner ? F_OFD_SETLKW : kind;
    if (!sbx_fs_workers_start(&job, request->call))
        return ENOLCK;
    if (owner)
        owner->waits++;
    return 0;
}
