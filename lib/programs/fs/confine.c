#include "programs/fs/confine.h"

#include <linux/fs.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "base/error.h"

/* A name that this architecture lacks has no effect. The jail's filter refuses setuid modes. */
static const char calls[] =
    /* files */
    "openat close read write pread64 preadv pwritev2 lseek getdents64 statx fstat newfstatat "
    "fstatfs readlinkat mkdirat mknodat symlinkat linkat unlinkat renameat renameat2 chmod "
    "fchmodat "
    "truncate ftruncate utimensat fallocate copy_file_range fsync fdatasync flock fcntl dup "
    "faccessat faccessat2 getxattr listxattr setxattr removexattr inotify_add_watch "
    "inotify_rm_watch "
    /* QEMU and the supervisor */
    "accept4 recvmsg recvfrom sendmsg sendto poll ppoll "
    /* the C library and its threads */
    "brk munmap mremap madvise futex set_robust_list rseq rt_sigaction rt_sigprocmask "
    "rt_sigreturn restart_syscall tgkill getpid gettid getuid getgid prlimit64 clock_gettime "
    "gettimeofday sched_yield exit exit_group";

static int allow_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp when)
{
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, 1, &when);
}

gboolean sbx_fs_confine(GError **error)
{
    /* The C library falls back on older calls after ENOSYS. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    g_auto(GStrv) names = g_strsplit(calls, " ", -1);
    struct scmp_arg_cmp no_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
    int failure = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    for (char **name = names; !failure && *name; name++)
        failure = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*name), 0);
    gboolean is_loaded =
        !failure && allow_if(filter, SCMP_SYS(mmap), no_code) == 0 &&
        allow_if(filter, SCMP_SYS(mprotect), no_code) == 0 &&
        allow_if(filter, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FS_IOC_GETFLAGS)) == 0 &&
        allow_if(filter, SCMP_SYS(clone),
                 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)) == 0 &&
        seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_loaded || sbx_fail(error, SBX_ERROR_HOST, "cannot load its seccomp filter");
}
