#include "programs/supervisor/helper.h"
#include "base/fd.h"
#include "base/text.h"
#include "ipc/child.h"
#include "programs/supervisor/supervisor.h"
#include "secret/helper.h"

SbxLink *sbx_supervisor_start_helper(const char *name, const SbxLinkHandlers *handlers, void *data)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *program = sbx_find_helper(name, &error);
    sbx_autofd int ours = -1;
    int theirs = -1;
    SbxChild *child = NULL;
    if (program && sbx_fd_socketpair(&ours, &theirs, &error)) {
        g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
        sbx_launch_take_stdio(launch, STDIN_FILENO, theirs);
        sbx_strings_add(launch->argv, supervisor.record->options->name, NULL);
        sbx_paths_to_arguments(supervisor.paths, launch->argv);
        sbx_settings_export(supervisor.settings, launch->environment);
        sbx_secret_helper_export_session(launch->environment);
        child = sbx_launch_start(launch, &error);
    }
    if (!child) {
        sbx_supervisor_log("%s", error->message);
        return NULL;
    }
    sbx_child_release(child);
    return sbx_link_new(g_steal_fd(&ours), SBX_FRAME_MAX, handlers, data);
}

void sbx_vm_ask(const char *type, const GPtrArray *texts)
{
    SbxMessage *request = sbx_message_new(type);
    sbx_message_set_texts(request, SBX_KEY_DISKS, sbx_strv(texts));
    sbx_link_send(supervisor.vmm, request);
}
