/* Preloaded into virtiofsd, for three things that it cannot be told to do.
 *
 * It claims to be root. The server in Rust enters a chroot and drops its capabilities only then.
 *
 * It strips setuid and setgid bits. The seccomp filter refuses them, so without this a guest's
 * `chmod 4755` or `tar -x` would fail; nothing unsafe depends on it.
 *
 * It raises an alarm when descriptors run short. The server holds one for each inode that the
 * guest remembers, so the supervisor then has the guest forget some. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    /* The host's kernel memory is worth sparing too, where the limit is high. */
    DESCRIPTORS_MAX = 200000,
    ALARM_STEP = 64,
    RETRIES = 200,
    RETRY_NS = 10 * 1000 * 1000,
};

static int alarm_fd = -1;
static int alarm_level;

__attribute__((constructor)) static void set_up(void)
{
    const char *fd = getenv("SBX_PRESSURE_FD");
    struct rlimit limit;
    if (!fd || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    alarm_fd = (int)strtol(fd, NULL, 10);
    alarm_level = (int)(limit.rlim_cur < DESCRIPTORS_MAX ? limit.rlim_cur : DESCRIPTORS_MAX) / 2;
}

uid_t geteuid(void)
{
    return 0;
}

static mode_t strip(mode_t mode)
{
    return mode & ~(mode_t)(S_ISUID | S_ISGID);
}

static void raise_alarm(void)
{
    syscall(SYS_write, alarm_fd, "!", 1);
}

static int open_file(int folder, const char *path, int flags, mode_t mode)
{
    for (int tries = 0;; tries++) {
        int fd = (int)syscall(SYS_openat, folder, path, flags, strip(mode));
        /* Descriptors are given out lowest first, so a high one means that many are open. */
        if (fd >= alarm_level && fd % ALARM_STEP == 0 && alarm_fd >= 0)
            raise_alarm();
        if (fd >= 0 || errno != EMFILE || tries == RETRIES)
            return fd;
        raise_alarm();
        /* The one way to sleep that the servers' own seccomp filters allow. */
        syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, RETRY_NS});
    }
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode =
        flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return open_file(folder, path, flags, mode);
}

__attribute__((alias("openat"))) int openat64(int folder, const char *path, int flags, ...);

/* What a fortified build calls when it passes no mode. */
int open_fortified(int folder, const char *path, int flags) __asm__("__openat64_2");

int open_fortified(int folder, const char *path, int flags)
{
    return open_file(folder, path, flags, 0);
}

int fchmod(int fd, mode_t mode)
{
    return (int)syscall(SYS_fchmod, fd, strip(mode));
}

int fchmodat(int folder, const char *path, mode_t mode, int flags)
{
    if (flags) {
        errno = ENOTSUP;
        return -1;
    }
    return (int)syscall(SYS_fchmodat, folder, path, strip(mode));
}

int mknodat(int folder, const char *path, mode_t mode, dev_t device)
{
    return (int)syscall(SYS_mknodat, folder, path, strip(mode), device);
}
