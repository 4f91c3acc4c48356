/* What sandboxes take of the host, read from /proc. */
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "client/client.h"
#include "state/folder.h"

enum {
    PROC_FILE_MAX = 4096,
    /* Places in /proc/PID/stat, counted from the field after the name. */
    FIELD_PARENT = 1,
    FIELD_FIRST_TIME = 11,
    FIELD_LAST_TIME = 14,
    FIELD_RESIDENT_PAGES = 21
};

typedef struct {
    gint64 pid;
    gint64 parent;
    gint64 ticks; /* with those of the children that it has reaped */
    gint64 resident_bytes;
    gboolean is_counted;
} Task;

typedef struct {
    gint64 processes;
    gint64 ticks;
    gint64 bytes;
} Usage;

static char *read_proc_file(gint64 pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%ld/%s", pid, name);
    return sbx_file_read(path, PROC_FILE_MAX, NULL, NULL);
}

static gboolean read_task(gint64 pid, Task *task)
{
    g_autofree char *text = read_proc_file(pid, "stat");
    /* A process chooses its own name, which may hold spaces and brackets. */
    const char *name_end = text ? strrchr(text, ')') : NULL;
    g_auto(GStrv) fields = name_end && name_end[1] ? g_strsplit(name_end + 2, " ", -1) : NULL;
    if (!fields || g_strv_length(fields) <= FIELD_RESIDENT_PAGES)
        return FALSE;
    *task = (Task){.pid = pid, .parent = g_ascii_strtoll(fields[FIELD_PARENT], NULL, 10)};
    for (int i = FIELD_FIRST_TIME; i <= FIELD_LAST_TIME; i++)
        task->ticks += g_ascii_strtoll(fields[i], NULL, 10);
    task->resident_bytes = g_ascii_strtoll(fields[FIELD_RESIDENT_PAGES], NULL, 10) * getpagesize();
    return TRUE;
}

static GArray *read_tasks(GError **error)
{
    g_auto(GStrv) names = sbx_dir_list("/proc", error);
    GArray *tasks = names ? g_array_new(FALSE, FALSE, sizeof(Task)) : NULL;
    for (char **name = names; names && *name; name++) {
        Task task;
        if (g_ascii_isdigit(**name) && read_task(g_ascii_strtoll(*name, NULL, 10), &task))
            g_array_append_val(tasks, task);
    }
    return tasks;
}

/* One that cannot be dumped keeps its share to itself, and counts with all that it maps. */
static gint64 measure_memory(const Task *task)
{
    static const char label[] = "\nPss:";
    g_autofree char *text = read_proc_file(task->pid, "smaps_rollup");
    const char *line = text ? strstr(text, label) : NULL;
    return line ? g_ascii_strtoll(line + strlen(label), NULL, 10) * 1024 : task->resident_bytes;
}

static Usage measure_family(GArray *tasks, gint64 eldest)
{
    Usage usage = {0};
    g_autoptr(GArray) parents = g_array_new(FALSE, FALSE, sizeof(gint64));
    g_array_append_val(parents, eldest);
    for (guint next = 0; next < parents->len; next++) {
        gint64 parent = g_array_index(parents, gint64, next);
        for (guint i = 0; i < tasks->len; i++) {
            Task *task = &g_array_index(tasks, Task, i);
            if (task->is_counted || (task->pid != parent && task->parent != parent))
                continue;
            task->is_counted = TRUE;
            usage.processes++;
            usage.ticks += task->ticks;
            usage.bytes += measure_memory(task);
            g_array_append_val(parents, task->pid);
        }
    }
    return usage;
}

char *sbx_client_measure(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_auto(GStrv) names = sbx_folder_list(client->paths, error);
    g_autoptr(GArray) tasks = names ? read_tasks(error) : NULL;
    if (!tasks)
        return NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    for (char **name = names; *name; name++) {
        g_autofree char *folder = sbx_folder_path(client->paths, *name);
        pid_t supervisor = sbx_folder_get_supervisor(folder);
        if (supervisor <= 0)
            continue;
        Usage usage = measure_family(tasks, supervisor);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "name", *name);
        json_object_set_int_member(row, "processes", usage.processes);
        json_object_set_int_member(row, "cpu_ms", usage.ticks * 1000 / sysconf(_SC_CLK_TCK));
        json_object_set_int_member(row, "memory_bytes", usage.bytes);
    }
    return sbx_json_print_array(rows);
}
