#include "programs/keeper/broker/broker.h"

#include <linux/filter.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "ipc/command-tag.h"
#include "programs/keeper/broker/calls.h"
#include "programs/keeper/keeper.h"
#include "programs/keeper/runs.h"

enum {
    WRITING = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC,
};

typedef struct {
    SbxServe *serve;
    /* A letter for each argument: d and p for a folder and a path, D and P for the second pair, f
     * for flags, and v for any other value. */
    const char *arguments;
    int number;
    int flags; /* that the call implies */
} Syscall;

static int serve_umask(const SbxCall *call)
{
    sbx_callers_forget_umasks();
    return SBX_LEAVE_TO_KERNEL;
}

/* The jail's own filter has ended any call through another ABI, and refuses openat2, fchmodat2 and
 * io_uring. A call that is newer than this list fails in a shared folder. */
static const Syscall syscalls[] = {
    {sbx_serve_open, "dpfv", SYS_openat},
    {sbx_serve_mkdir, "dpv", SYS_mkdirat},
    {sbx_serve_mknod, "dpv", SYS_mknodat},
    {sbx_serve_symlink, "vdp", SYS_symlinkat},
    {sbx_serve_link, "dpDPf", SYS_linkat},
    {sbx_serve_unlink, "dpf", SYS_unlinkat},
    {sbx_serve_rename, "dpDP", SYS_renameat},
    {sbx_serve_rename, "dpDPf", SYS_renameat2},
    {sbx_serve_access, "dpv", SYS_faccessat},
    {sbx_serve_access, "dpvf", SYS_faccessat2},
    {sbx_serve_truncate, "pv", SYS_truncate},
    {sbx_serve_chmod, "dv", SYS_fchmod},
    {sbx_serve_chmod, "dpv", SYS_fchmodat},
    {sbx_serve_chown, "dvv", SYS_fchown},
    {sbx_serve_chown, "dpvvf", SYS_fchownat},
    {sbx_serve_utimensat, "dpvf", SYS_utimensat},
    {sbx_serve_setxattr, "pvvvv", SYS_setxattr},
    {sbx_serve_setxattr, "pvvvv", SYS_lsetxattr, AT_SYMLINK_NOFOLLOW},
    {sbx_serve_setxattr, "dvvvv", SYS_fsetxattr},
    {sbx_serve_removexattr, "pv", SYS_removexattr},
    {sbx_serve_removexattr, "pv", SYS_lremovexattr, AT_SYMLINK_NOFOLLOW},
    {sbx_serve_removexattr, "dv", SYS_fremovexattr},
    {sbx_serve_exec, "p", SYS_execve},
    {sbx_serve_exec, "dpvvf", SYS_execveat},
    {serve_umask, "", SYS_umask},
    {sbx_serve_bind, "dvv", SYS_bind},
    {sbx_serve_connect, "dvv", SYS_connect},
    {sbx_serve_listen, "d", SYS_listen},
#ifdef SYS_open
    {sbx_serve_open, "pfv", SYS_open},
    {sbx_serve_open, "pv", SYS_creat, O_WRONLY | O_CREAT | O_TRUNC},
    {sbx_serve_mkdir, "pv", SYS_mkdir},
    {sbx_serve_mknod, "pv", SYS_mknod},
    {sbx_serve_symlink, "vp", SYS_symlink},
    {sbx_serve_link, "pP", SYS_link},
    {sbx_serve_unlink, "p", SYS_unlink},
    {sbx_serve_unlink, "p", SYS_rmdir, AT_REMOVEDIR},
    {sbx_serve_rename, "pP", SYS_rename},
    {sbx_serve_access, "pv", SYS_access},
    {sbx_serve_chmod, "pv", SYS_chmod},
    {sbx_serve_chown, "pvv", SYS_chown},
    {sbx_serve_chown, "pvv", SYS_lchown, AT_SYMLINK_NOFOLLOW},
    {sbx_serve_utime, "pv", SYS_utime},
    {sbx_serve_utimes, "pv", SYS_utimes},
    {sbx_serve_utimes, "dpv", SYS_futimesat},
#endif
};

static void add(GArray *code, struct sock_filter instruction)
{
    g_array_append_val(code, instruction);
}

/* Hands the call over, or with `bits` only if its argument has one of them. */
static void add_trap(GArray *code, const Syscall *call, char letter, guint32 bits)
{
    const char *argument = bits ? strchr(call->arguments, letter) : NULL;
    add(code, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (guint32)call->number, 0,
                                           argument ? 4 : 1));
    if (argument) {
        gsize offset = offsetof(struct seccomp_data, args) +
                       sizeof(guint64) * (gsize)(argument - call->arguments);
        add(code, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (guint32)offset));
        add(code, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 1, 0));
        add(code, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    }
    add(code, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
}

static GArray *build_filter(void)
{
    GArray *code = g_array_new(FALSE, FALSE, sizeof(struct sock_filter));
    add(code,
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    for (gsize i = 0; i < G_N_ELEMENTS(syscalls); i++) {
        const Syscall *call = &syscalls[i];
        gboolean is_on_socket = call->serve == sbx_serve_connect || call->serve == sbx_serve_listen;
        if (!(keeper.flags &
              (is_on_socket ? SBX_KEEPER_BROKERS_SOCKETS : SBX_KEEPER_BROKERS_CHANGES)))
            continue;
        if (call->serve == sbx_serve_open)
            add_trap(code, call, 'f', keeper.flags & SBX_KEEPER_BROKERS_READS ? 0 : WRITING);
        else
            add_trap(code, call, 'v', call->serve == sbx_serve_access ? W_OK : 0);
    }
    add(code, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    return code;
}

int sbx_broker_start(int init)
{
    if (!(keeper.flags & (SBX_KEEPER_BROKERS_SOCKETS | SBX_KEEPER_BROKERS_CHANGES)))
        return -1;
    g_autoptr(GArray) code = build_filter();
    g_autoptr(SbxChannel) channel = sbx_channel_new(dup(init), SBX_FRAME_DATA_MAX);
    sbx_channel_queue(channel, SBX_FRAME_DATA, 0, code->data,
                      code->len * sizeof(struct sock_filter));
    g_autoptr(SbxMessage) answer =
        sbx_channel_flush(channel, NULL)
            ? sbx_channel_receive(channel, sbx_wait_unlimited(NULL), NULL)
            : NULL;
    int listener = answer ? sbx_channel_take_fd(channel, 0) : -1;
    sbx_calls_listen(listener);
    return listener;
}

static SbxCall read_call(const struct seccomp_notif *notice, const Syscall *kind)
{
    SbxCall call = {notice->id,          kind->number,       sbx_caller_get((pid_t)notice->pid),
                    notice->pid,         .folder = AT_FDCWD, .to_folder = AT_FDCWD,
                    .flags = kind->flags};
    guint64 *value = call.values;
    for (gsize i = 0; kind->arguments[i]; i++) {
        guint64 argument = notice->data.args[i];
        char letter = kind->arguments[i];
        if (letter == 'd' || letter == 'D')
            *(letter == 'd' ? &call.folder : &call.to_folder) = (int)argument;
        else if (letter == 'f')
            call.flags |= (int)argument;
        else
            *(letter == 'p' ? &call.path : letter == 'P' ? &call.to_path : value++) = argument;
    }
    return call;
}

gboolean sbx_broker_serve(void)
{
    struct seccomp_notif notice;
    if (!sbx_calls_receive(&notice))
        return errno == EINTR || errno == ENOENT;
    sbx_runs_set_author(sbx_runs_overlap() ? sbx_command_tag_read((pid_t)notice.pid)
                                           : SBX_NO_COMMAND);
    int result = ENOSYS;
    for (gsize i = 0; i < G_N_ELEMENTS(syscalls); i++) {
        if (syscalls[i].number != notice.data.nr)
            continue;
        SbxCall call = read_call(&notice, &syscalls[i]);
        result = syscalls[i].serve(&call);
        break;
    }
    sbx_call_answer(notice.id, result);
    return TRUE;
}
