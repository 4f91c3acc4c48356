#include "programs/init/memory.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "ipc/guest.h"

#define DROP_CACHES "/proc/sys/vm/drop_caches"

enum {
    IDLE_S = 20,
    BUSY_PERCENT = 10, /* of one CPU */
    /* A smaller cache is worth more as a quick next command. */
    CACHE_KEPT_KIB = 64 << 10,
};

static pid_t worker;

static gboolean set(const char *path, const char *value)
{
    sbx_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return sbx_fd_write_all(fd, value, strlen(value));
}

/* The work is a child's, because it can wait on the file server. TRUE in that child. */
static gboolean become_worker(void)
{
    if (worker > 0 || (worker = fork()) != 0)
        return FALSE;
    close_range(SBX_STREAMS_PER_COMMAND, ~0U, 0);
    return TRUE;
}

static gint64 read_kib(const char *text, const char *label)
{
    const char *found = text ? strstr(text, label) : NULL;
    return found ? g_ascii_strtoll(found + strlen(label), NULL, 10) : 0;
}

static gboolean has_much_to_give(void)
{
    g_autofree char *text = sbx_file_read("/proc/meminfo", 1 << 16, NULL, NULL);
    return read_kib(text, "Active(file):") + read_kib(text, "Inactive(file):") +
               read_kib(text, "SReclaimable:") - read_kib(text, "Mapped:") >
           CACHE_KEPT_KIB;
}

/* The seconds of CPU time that have been used since boot, but for a constant. */
static double read_work(double *uptime)
{
    static double cpus;
    g_autofree char *text = sbx_file_read("/proc/uptime", 256, NULL, NULL);
    char *idle = NULL;
    cpus = cpus > 0 ? cpus : g_get_num_processors();
    *uptime = g_ascii_strtod(text ? text : "", &idle);
    return *uptime * cpus - g_ascii_strtod(idle, NULL);
}

void sbx_memory_check_idle(void)
{
    static double since, work_before;
    double now = 0;
    double work = read_work(&now);
    gboolean is_busy = work - work_before > IDLE_S * BUSY_PERCENT / 100.0;
    if (!is_busy && now - since < IDLE_S)
        return;
    since = now;
    work_before = work;
    /* Only large free blocks are reported, so what stays is moved together. */
    if (!is_busy && has_much_to_give() && become_worker()) {
        sync();
        _exit(!set(DROP_CACHES, "3") || !set("/proc/sys/vm/compact_memory", "1"));
    }
}

void sbx_memory_reaped(pid_t pid)
{
    if (pid == worker)
        worker = 0;
}
