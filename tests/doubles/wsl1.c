/* Preloaded, this has uname() name the kernel as WSL 1 does. */
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

__attribute__((visibility("default"))) int uname(struct utsname *name)
{
    int result = (int)syscall(SYS_uname, name);
    snprintf(name->release, sizeof name->release, "4.4.0-19041-Microsoft");
    return result;
}
