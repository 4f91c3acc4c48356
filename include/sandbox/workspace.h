/* Branches, clones, shared paths, and files on their way in and out. */
#ifndef SANDBOX_WORKSPACE_H
#define SANDBOX_WORKSPACE_H

#include <sandbox/lifecycle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the workspace a new worktree of the first mount's repository, on that branch; for NULL or
 * "auto", on a new one. Removing the sandbox removes the worktree, and the branch if it was new.
 * Without SBX_FORCE, that is SBX_ERROR_IN_USE while they hold work that is nowhere else. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_branch(SbxSpec *spec, const char *branch, SbxError **error);

/* Makes the workspace of a VM a clone on its own disk, which the repository gets as the remote
 * "sandbox-NAME". Removal is guarded in the same way. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_clone(SbxSpec *spec, SbxError **error);

/* Keeps a folder of the workspace, such as node_modules, on a VM's own disk, which is faster. It
 * starts empty, and the host does not see into it. Add the workspace first. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_add_guest_dir(SbxSpec *spec, const char *path, SbxError **error);

/* Shares another path with a sandbox, as sbx_spec_add_mount() does with a new one. A VM that runs
 * gets it at once. A process sandbox that runs is SBX_ERROR_IN_USE. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_add_mount(SbxSandbox *sandbox, const char *host_path, const char *target,
                           uint32_t flags, SbxCancel *cancel, SbxError **error);

/* The same, for a text of the form PATH[:TARGET][:ro]. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_parse_mount(SbxSandbox *sandbox, const char *text, SbxCancel *cancel,
                             SbxError **error);

/* Stops sharing the path that has this target, or else this path on the host. Files that the
 * sandbox has open there are closed. The workspace cannot be removed. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_remove_mount(SbxSandbox *sandbox, const char *path, SbxCancel *cancel,
                              SbxError **error);

typedef enum {
    SBX_COPY_FOLLOW = 1, /* if the source itself is a symlink, copy what it leads to */
    /* Only for one file, on its way in: write to the destination as the agent's shell does with >,
     * so a file that exists keeps its mode, owner and links. */
    SBX_COPY_IN_PLACE = 2
} SbxCopyFlags;

/* Copies a file, a symlink or a folder. If the destination is a folder, the source lands in it, and
 * a source that ends in "/." gives its contents. A relative path inside starts at the workspace.
 * Nothing lands outside the destination, and no device or setuid bit is copied. A path of the host
 * may not lead through a symlink that the sandbox could have made. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_copy_in(SbxSandbox *sandbox, const char *host_path, const char *inner_path,
                         uint32_t flags, SbxCancel *cancel, SbxError **error);

/* The same, the other way. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_copy_out(SbxSandbox *sandbox, const char *inner_path, const char *host_path,
                          uint32_t flags, SbxCancel *cancel, SbxError **error);

#ifdef __cplusplus
}
#endif

#endif
