#include "programs/supervisor/disks.h"
#include "base/error.h"
#include "base/text.h"
#include "base/watch.h"
#include "ipc/guest.h"
#include "oci/store.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/files/keeper.h"
#include "programs/supervisor/helper.h"
#include "programs/supervisor/supervisor.h"
#include "state/restore.h"
#include "vm/kernel.h"

enum {
    PROBLEM_MAX = 500
};

static GPtrArray *disks;
static GPtrArray *stack_names; /* of each disk; NULL for one that is not the sandbox's own */

static struct {
    enum {
        IDLE,
        FREEZING,
        SWITCHING,
    } step;
    gboolean is_given_up;
    guint32 chosen;
    guint deadline;
} change;

/* Takes `path`. */
static void add_file(const char *serial, char *path, gboolean is_writable)
{
    sbx_disks_add(disks, serial, (const char *[]){path, NULL}, is_writable);
    g_ptr_array_add(stack_names, NULL);
    g_free(path);
}

static gboolean add_stack(const char *serial, const SbxStacks *stacks, const char *name,
                          GError **error)
{
    g_autoptr(GPtrArray) files = sbx_stacks_list_files(stacks, stacks->live, name);
    sbx_disks_add(disks, serial, sbx_strv(files), TRUE);
    g_ptr_array_add(stack_names, (char *)name);
    return files->len > 0 || sbx_fail(error, SBX_ERROR_FAILED, "its %s disk is missing from %s",
                                      name, stacks->folder);
}

GPtrArray *sbx_disks_plan(const GPtrArray *data, SbxWait wait, GError **error)
{
    const SbxRecord *record = supervisor.record;
    const char *store = supervisor.paths->store;
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(supervisor.folder, error);
    if (!stacks || !sbx_snapshots_settle(stacks, error) ||
        !sbx_stacks_wait_released(stacks, wait, error))
        return NULL;
    disks = sbx_disks_new();
    stack_names = g_ptr_array_new();
    add_file(SBX_GUEST_DISK_IMAGE, sbx_store_path(store, SBX_STORE_DISKS, record->disks->pdata[0]),
             FALSE);
    add_stack(SBX_GUEST_DISK_WRITABLE, stacks, SBX_STACK_ROOT, NULL);
    if (record->disks->len > 1)
        add_file(SBX_GUEST_DISK_TOP,
                 sbx_store_path(store, SBX_STORE_DISKS, record->disks->pdata[1]), FALSE);
    add_file(SBX_GUEST_DISK_MODULES, sbx_kernel_modules_path(store, record->kernel), FALSE);
    for (guint i = 0; i < data->len; i++) {
        g_autofree char *serial = g_strdup_printf(SBX_GUEST_DISK_DATA, i);
        if (!g_str_equal(data->pdata[i], SBX_STACK_DOCKER))
            add_file(serial, g_strdup(data->pdata[i]), TRUE);
        else if (!add_stack(serial, stacks, SBX_STACK_DOCKER, error))
            return NULL;
    }
    return disks;
}

/* The guest is thawed and the client answered once, even if a step goes on. */
static void conclude(const char *problem)
{
    g_autofree char *shown = sbx_text_line(problem, PROBLEM_MAX);
    g_autoptr(GError) error = NULL;
    sbx_timer_clear(&change.deadline);
    if (change.is_given_up)
        return;
    if (*problem)
        sbx_error_set(&error, SBX_ERROR_FAILED, "cannot take a snapshot: %s", shown);
    sbx_link_send(supervisor.guest, sbx_message_new(SBX_MSG_THAW));
    sbx_audience_answer(SBX_AWAITS_SWITCH, error);
}

static void on_late(void *unused)
{
    change.deadline = 0;
    conclude("the guest's disks were not flushed within the setting timeout.boot");
    change.is_given_up = TRUE;
}

gboolean sbx_switch_begin(GError **error)
{
    if (change.step != IDLE)
        return sbx_fail(error, SBX_ERROR_IN_USE, "an earlier snapshot is still under way");
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(supervisor.folder, error);
    if (!stacks)
        return FALSE;
    change.chosen = 0;
    for (guint i = 0; i < disks->len; i++) {
        SbxDisk *disk = disks->pdata[i];
        if (!stack_names->pdata[i])
            continue;
        if (sbx_json_count(stacks->live, stack_names->pdata[i]) <= disk->files->len)
            return sbx_fail(error, SBX_ERROR_IN_USE,
                            "an earlier snapshot interfered with this one; try again");
        g_ptr_array_unref(disk->files);
        disk->files = sbx_stacks_list_files(stacks, stacks->live, stack_names->pdata[i]);
        change.chosen |= 1U << i;
    }
    SbxWait wait = sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_REQUEST, NULL);
    if (!sbx_machine_lend_disks(supervisor.machine, disks, change.chosen, TRUE, wait, error))
        return FALSE;
    sbx_keeper_split_runs();
    change.step = FREEZING;
    change.is_given_up = FALSE;
    change.deadline =
        g_timeout_add_once(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_BOOT), on_late, NULL);
    sbx_link_send(supervisor.guest, sbx_message_new(SBX_MSG_FREEZE));
    return TRUE;
}

static void ask_to_switch(void)
{
    g_autoptr(GPtrArray) places = sbx_strings_new();
    for (guint i = 0; i < disks->len; i++) {
        const SbxDisk *disk = disks->pdata[i];
        g_ptr_array_add(places, change.chosen >> i & 1
                                    ? sbx_disk_dup_place(disk, disk->files->len - 1)
                                    : g_strdup(""));
    }
    sbx_vm_ask(SBX_MSG_SWITCH, places);
}

void sbx_switch_take_frozen(const char *problem)
{
    if (change.step != FREEZING)
        return;
    change.step = *problem || change.is_given_up ? IDLE : SWITCHING;
    if (change.step == IDLE)
        conclude(problem);
    else
        ask_to_switch();
}

void sbx_switch_take_outcome(const char *problem)
{
    if (change.step != SWITCHING)
        return;
    change.step = IDLE;
    conclude(problem);
}
