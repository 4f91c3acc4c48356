#include "jail/seccomp.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"

/* This number is the same on every architecture, and newer than Debian 12's headers. */
#define SYSCALL_FCHMODAT2 452
#define DEBUGGING_CALLS "ptrace process_vm_readv process_vm_writev pidfd_getfd"

typedef struct {
    scmp_filter_ctx context;
    int failure;
} Filter;

static void add_rule(Filter *filter, int error_number, int call, const struct scmp_arg_cmp *when)
{
    if (!filter->failure)
        filter->failure = seccomp_rule_add_array(filter->context, SCMP_ACT_ERRNO(error_number),
                                                 call, when ? 1 : 0, when);
}

static void add_named(Filter *filter, int error_number, const char *names)
{
    g_auto(GStrv) calls = g_strsplit(names, " ", -1);
    for (char **call = calls; *call; call++)
        add_rule(filter, error_number, seccomp_syscall_resolve_name(*call), NULL);
}

static void refuse_bit(Filter *filter, int call, guint argument, guint64 bit)
{
    add_rule(filter, EPERM, call, &SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bit, bit));
}

static void add_jail_rules(Filter *filter)
{
    add_named(filter, EPERM,
              "add_key keyctl request_key bpf perf_event_open userfaultfd setns mount umount2 "
              "pivot_root fsopen fsmount fspick "
              "open_tree move_mount mount_setattr open_by_handle_at syslog acct");
    /* Their arguments are out of a filter's sight. Callers fall back on ENOSYS. */
    add_named(filter, ENOSYS, "clone3 io_uring_setup io_uring_enter io_uring_register");
    refuse_bit(filter, SCMP_SYS(clone), 0, CLONE_NEWUSER);
    refuse_bit(filter, SCMP_SYS(unshare), 0, CLONE_NEWUSER);
    add_rule(filter, EPERM, SCMP_SYS(ioctl), &SCMP_A1(SCMP_CMP_MASKED_EQ, G_MAXUINT32, TIOCSTI));
    add_rule(filter, EPERM, SCMP_SYS(ioctl), &SCMP_A1(SCMP_CMP_MASKED_EQ, G_MAXUINT32, TIOCLINUX));
}

/* An open that makes no file has no mode, and its caller may leave anything in that register. */
static void refuse_new_file_with(Filter *filter, int call, guint flags_argument, mode_t bit)
{
    static const guint64 making[] = {O_CREAT, O_TMPFILE & ~O_DIRECTORY};
    for (gsize i = 0; !filter->failure && i < G_N_ELEMENTS(making); i++) {
        struct scmp_arg_cmp when[] = {
            SCMP_CMP(flags_argument, SCMP_CMP_MASKED_EQ, making[i], making[i]),
            SCMP_CMP(flags_argument + 1, SCMP_CMP_MASKED_EQ, bit, bit)};
        filter->failure =
            seccomp_rule_add_array(filter->context, SCMP_ACT_ERRNO(EPERM), call, 2, when);
    }
}

static void refuse_mode_bit(Filter *filter, mode_t bit)
{
    static const struct {
        int call;
        guint mode_argument;
    } with_mode[] = {
        {SCMP_SYS(chmod), 1}, {SCMP_SYS(fchmod), 1}, {SCMP_SYS(fchmodat), 2},
        {SCMP_SYS(creat), 1}, {SCMP_SYS(mknod), 1},  {SCMP_SYS(mknodat), 2},
    };
    refuse_new_file_with(filter, SCMP_SYS(open), 1, bit);
    refuse_new_file_with(filter, SCMP_SYS(openat), 2, bit);
    add_named(filter, ENOSYS, "openat2");
    add_rule(filter, ENOSYS, SYSCALL_FCHMODAT2, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(with_mode); i++)
        refuse_bit(filter, with_mode[i].call, with_mode[i].mode_argument, bit);
}

static void add_file_server_rules(Filter *filter)
{
    refuse_mode_bit(filter, S_ISUID);
    refuse_mode_bit(filter, S_ISGID);
}

/* A datagram names its socket in each message, where no broker could check it safely. */
static void refuse_unix_datagrams(Filter *filter, int call)
{
    /* The mask takes in SOCK_RAW, which means the same here. */
    struct scmp_arg_cmp when[] = {SCMP_A0(SCMP_CMP_MASKED_EQ, G_MAXUINT32, AF_UNIX),
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, 0xe, SOCK_DGRAM)};
    if (!filter->failure)
        filter->failure =
            seccomp_rule_add_array(filter->context, SCMP_ACT_ERRNO(EACCES), call, 2, when);
}

static void add_command_rules(Filter *filter)
{
    refuse_mode_bit(filter, S_ISUID);
    refuse_unix_datagrams(filter, SCMP_SYS(socket));
    refuse_unix_datagrams(filter, SCMP_SYS(socketpair));
    /* Some families, such as AF_VSOCK, know no namespace. */
    add_rule(filter, EAFNOSUPPORT, SCMP_SYS(socket), &SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (guint family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            add_rule(filter, EAFNOSUPPORT, SCMP_SYS(socket), &SCMP_A0(SCMP_CMP_EQ, family));
}

static Filter begin(void)
{
    /* A call through another ABI kills the caller. */
    Filter filter = {seccomp_init(SCMP_ACT_ALLOW), 0};
    filter.failure =
        seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    add_jail_rules(&filter);
    return filter;
}

static gboolean finish(Filter *filter, GError **error)
{
    seccomp_release(filter->context);
    errno = -filter->failure;
    return !filter->failure || sbx_fail_errno(error, "cannot set up the seccomp filter");
}

int sbx_seccomp_compile(SbxSeccompProfile profile, GError **error)
{
    sbx_autofd int fd = sbx_fd_from_data("", 0, error);
    if (fd < 0)
        return -1;
    Filter filter = begin();
    if (profile == SBX_SECCOMP_COMMANDS)
        add_command_rules(&filter);
    else
        add_named(&filter, EPERM, DEBUGGING_CALLS);
    if (profile == SBX_SECCOMP_FILE_SERVER)
        add_file_server_rules(&filter);
    if (!filter.failure)
        filter.failure = seccomp_export_bpf(filter.context, fd);
    lseek(fd, 0, SEEK_SET);
    return finish(&filter, error) ? g_steal_fd(&fd) : -1;
}

gboolean sbx_seccomp_confine_self(GError **error)
{
    Filter filter = begin();
    add_named(&filter, EPERM,
              DEBUGGING_CALLS " execve execveat fork vfork unshare chroot personality init_module "
                              "finit_module delete_module kexec_load kexec_file_load reboot swapon "
                              "swapoff clock_settime settimeofday iopl ioperm");
    add_rule(&filter, EPERM, SCMP_SYS(clone), &SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0));
    if (!filter.failure)
        filter.failure = seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_TSYNC, 1);
    if (!filter.failure)
        filter.failure = seccomp_load(filter.context);
    return finish(&filter, error);
}
