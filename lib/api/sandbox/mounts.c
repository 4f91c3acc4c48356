/* Adding and removing the shared paths of a sandbox that exists. */
#include <sandbox/workspace.h>

#include "api/exec/action.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/control.h"
#include "provision/checkout.h"
#include "state/options-check.h"
#include "state/spec.h"
#include "workspace/mounts.h"

typedef struct {
    const SbxPaths *paths;
    const char *path;
    const char *target;
    guint32 flags;
    gboolean is_text; /* `path` is PATH[:TARGET][:ro]. */
    /* The edit fills these. */
    GPtrArray *before;
    GPtrArray *after;
} Change;

static void copy_mounts(GPtrArray *into, const GPtrArray *mounts)
{
    g_ptr_array_set_size(into, 0);
    for (guint i = 0; i < mounts->len; i++) {
        const SbxMount *mount = mounts->pdata[i];
        sbx_mounts_add(into, mount->host, mount->target, mount->read_only);
    }
}

static gboolean check_lasting(const SbxOptions *options, GError **error)
{
    return !sbx_options_is_throwaway(options) ||
           sbx_fail(error, SBX_ERROR_INVALID, "a wrap or a proxy cannot change its shared paths");
}

static gboolean add(SbxRecord *record, const void *data, gboolean *changed, GError **error)
{
    const Change *change = data;
    SbxOptions *options = record->options;
    copy_mounts(change->before, options->mounts);
    *changed = check_lasting(options, error) &&
               (change->is_text ? sbx_options_parse_mount(options, change->path, error)
                                : sbx_options_add_mount(options, change->path, change->target,
                                                        change->flags != 0, error)) &&
               sbx_options_check(options, change->paths, error) &&
               sbx_checkout_check_mounts(record, error);
    copy_mounts(change->after, options->mounts);
    return *changed;
}

/* A target wins. Returns the number of shares that the path may mean. */
static guint find(const GPtrArray *mounts, const char *path, guint *index)
{
    g_autofree char *target = g_canonicalize_filename(path, NULL);
    g_autofree char *host = sbx_path_resolve(path);
    guint count = 0;
    for (guint i = 0; i < mounts->len; i++) {
        const SbxMount *mount = mounts->pdata[i];
        gboolean is_target = g_str_equal(mount->target, target);
        if (!is_target && !g_str_equal(mount->host, host))
            continue;
        *index = i;
        if (is_target)
            return 1;
        count++;
    }
    return count;
}

static gboolean take_away(SbxRecord *record, const void *data, gboolean *changed, GError **error)
{
    const Change *change = data;
    GPtrArray *mounts = record->options->mounts;
    guint index = 0;
    if (!check_lasting(record->options, error))
        return FALSE;
    guint count = find(mounts, change->path, &index);
    if (count > 1)
        return sbx_fail(error, SBX_ERROR_INVALID, "%s is shared at %u targets; name one of those",
                        change->path, count);
    if (count == 0)
        return sbx_fail(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' does not share %s",
                        record->options->name, change->path);
    if (index == 0)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "%s is the workspace of sandbox '%s', and stays shared", change->path,
                        record->options->name);
    copy_mounts(change->before, mounts);
    g_ptr_array_remove_index(mounts, index);
    copy_mounts(change->after, mounts);
    *changed = TRUE;
    return TRUE;
}

static gboolean undo(SbxRecord *record, const void *data, gboolean *changed, GError **error)
{
    const Change *change = data;
    *changed = sbx_mounts_equal(record->options->mounts, change->after, G_MAXUINT);
    if (*changed)
        copy_mounts(record->options->mounts, change->before);
    return TRUE;
}

/* Sets `is_running`, and has a supervisor that runs serve the paths of the record. */
static gboolean reshare(SbxSandbox *sandbox, gboolean *is_running, SbxCancel *cancel,
                        GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    if (!settings)
        return FALSE;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(SbxChannel) channel = NULL;
    if (!sbx_control_connect(sandbox, wait, &channel, error))
        return FALSE;
    g_autoptr(SbxMessage) answer =
        channel
            ? sbx_control_ask(sandbox, channel, sbx_message_new(SBX_MSG_RESHARE), NULL, wait, error)
            : NULL;
    *is_running = answer != NULL;
    return answer || !channel;
}

/* Mounts each share at or below `target`, since a change there covers or detaches those below. */
static gboolean bind_within(SbxSandbox *sandbox, const GPtrArray *mounts, const char *target,
                            SbxCancel *cancel, GError **error)
{
    g_autoptr(GPtrArray) sorted = sbx_mounts_new();
    copy_mounts(sorted, mounts);
    sbx_mounts_sort(sorted);
    for (guint i = 0; i < sorted->len; i++) {
        const SbxMount *mount = sorted->pdata[i];
        const char *const argv[] = {"bind", mount->host, mount->target, NULL};
        if (sbx_path_is_within(mount->target, target) &&
            !sbx_action_perform(sandbox, argv, cancel, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean apply_in_guest(SbxSandbox *sandbox, const Change *change, SbxCancel *cancel,
                               GError **error)
{
    gboolean adds = change->after->len > change->before->len;
    guint index = 0;
    while (index < MIN(change->before->len, change->after->len) &&
           sbx_mounts_equal(change->before, change->after, index + 1))
        index++;
    const char *target =
        ((SbxMount *)(adds ? change->after : change->before)->pdata[index])->target;
    return (adds ||
            sbx_action_perform(sandbox, (const char *[]){"unbind", target, NULL}, cancel, error)) &&
           bind_within(sandbox, change->after, target, cancel, error);
}

static gboolean apply(SbxSandbox *sandbox, SbxEditFunc edit, Change change, SbxCancel *cancel,
                      GError **error)
{
    g_autoptr(GPtrArray) before = change.before = sbx_mounts_new();
    g_autoptr(GPtrArray) after = change.after = sbx_mounts_new();
    change.paths = sandbox->client->paths;
    gboolean changed = FALSE;
    gboolean is_running = FALSE;
    if (!sbx_check_given(change.path, "the path", error))
        return FALSE;
    if (sbx_sandbox_edit(sandbox, edit, &change, &changed, cancel, error) &&
        reshare(sandbox, &is_running, cancel, error) &&
        (!is_running || apply_in_guest(sandbox, &change, cancel, error)))
        return TRUE;
    /* A path that the host no longer serves stays removed, whatever the guest makes of that. */
    if (changed && (edit == add || !is_running) &&
        sbx_sandbox_edit(sandbox, undo, &change, &changed, NULL, NULL))
        reshare(sandbox, &is_running, NULL, NULL);
    return FALSE;
}

bool sbx_sandbox_add_mount(SbxSandbox *sandbox, const char *host_path, const char *target,
                           uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_flags(flags, SBX_MOUNT_READ_ONLY, error) &&
           apply(sandbox, add, (Change){.path = host_path, .target = target, .flags = flags},
                 cancel, error);
}

bool sbx_sandbox_parse_mount(SbxSandbox *sandbox, const char *text, SbxCancel *cancel,
                             SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return apply(sandbox, add, (Change){.path = text, .is_text = TRUE}, cancel, error);
}

bool sbx_sandbox_remove_mount(SbxSandbox *sandbox, const char *path, SbxCancel *cancel,
                              SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return apply(sandbox, take_away, (Change){.path = path}, cancel, error);
}
