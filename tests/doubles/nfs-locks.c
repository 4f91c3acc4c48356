/* Preloaded, it makes flock() act as on NFS: an exclusive lock on a file needs write access. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int flock(int fd, int operation)
{
    struct stat info;
    if (operation & LOCK_EX && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
        (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return -1;
    }
    return (int)syscall(SYS_flock, fd, operation);
}
